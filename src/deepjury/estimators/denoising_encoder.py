"""`DenoisingEncoder`: the papers' stacked denoising auto-encoder as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from deepjury.config.network import NetworkConfig
from deepjury.config.schema import shorten_validation_errors
from deepjury.devices import reset_torch_modes, resolve_device, resolve_prediction_device
from deepjury.estimators.tags import allow_all_inputs
from deepjury.execution.executor import Executor
from deepjury.execution.networks import train_networks
from deepjury.preprocessing.base import LabelledRows
from deepjury.preprocessing.inputs import as_data
from deepjury.preprocessing.labels import MISSING
from deepjury.preprocessing.pixels import PixelSchema
from deepjury.preprocessing.registry import NETWORK_VIEWS, PREPROCESSOR_TYPES
from deepjury.preprocessing.schema import infer_schema
from deepjury.rng import resolve_seed
from deepjury.training.data import TrainingData
from deepjury.training.job import TrainingJob
from deepjury.training.spec import NetworkSpec


class DenoisingEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learns features from unlabelled rows: each layer in turn reconstructs its input from a noisy copy.

    Parameters
    ----------
    hidden_layer_sizes : tuple of int
        The units of each layer. The last is the number of output features.
    activation : "sigmoid", "relu", "gelu" or "silu"
        The activation function.
    noise : "masking", "gaussian" or "salt-and-pepper"
        The corruption of each layer's input.
    noise_level : float
        The corrupted fraction, or the standard deviation of Gaussian noise.
    epochs : int
        The passes over the rows, for each layer.
    batch_size : int
        The maximum number of rows in a step.
    learning_rate : float
        The peak learning rate of AdamW.
    device : "auto", "cpu", "cuda" or "cuda:N"
        Where the network trains and predicts.
    random_state : int, NumPy generator or None
        The seed.
    verbose : bool
        Show a progress bar on standard error.
    """

    def __init__(
        self,
        hidden_layer_sizes: tuple[int, ...] = (1000, 1000, 1000),
        *,
        activation: str = "sigmoid",
        noise: str = "masking",
        noise_level: float = 0.25,
        epochs: int = 10,
        batch_size: int = 100,
        learning_rate: float = 2e-3,
        device: str = "auto",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.noise = noise
        self.noise_level = noise_level
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @reset_torch_modes()
    def fit(self, X: Any, y: Any = None) -> Self:
        """Train on `X`, which may be any input of `JuryClassifier`. `y` is ignored."""
        X = as_data(X)
        schema = infer_schema(X)
        rows, labels, weights = schema.parse_rows(X), np.full(len(X), MISSING), np.zeros(len(X), np.float32)
        data = LabelledRows(schema, rows, labels, weights, 1, np.ones(len(X), bool))
        preprocessor = PREPROCESSOR_TYPES[NETWORK_VIEWS[schema.kind]].fit(data)
        settings: dict[str, Any] = {
            "recipe": {"activation": self.activation},
            "noise": {"kind": self.noise, "pretraining": self.noise_level},
        }
        with shorten_validation_errors():
            config = NetworkConfig(
                input_shape=preprocessor.shape,
                input_range=schema.range if isinstance(schema, PixelSchema) else None,
                n_classes=1,
                seed=resolve_seed(self.random_state),
                n_members=1,
                encoder="dense",
                hidden_layer_sizes=self.hidden_layer_sizes,
                epochs=self.epochs,
                batch_size=self.batch_size,
                learning_rate=self.learning_rate,
                denoising="layerwise",
                **settings,
            )
        job = TrainingJob(config, TrainingData(preprocessor.transform(rows), labels, weights))
        executor = Executor(resolve_device(self.device), verbose=self.verbose)
        [self.model_] = train_networks(job, [NetworkSpec(0)], executor, "Encoder")
        self.features_, self.preprocessor_, self.n_features_in_ = schema, preprocessor, schema.n_columns
        self._n_features_out = self.model_.feature_count
        return self

    @reset_torch_modes()
    def transform(self, X: Any) -> np.ndarray:
        """Return the (row, unit) float32 activations of the top layer for `X`."""
        check_is_fitted(self)
        inputs = self.preprocessor_.transform(self.features_.parse_rows(X))
        return self.model_.encode_inputs(inputs, resolve_prediction_device(self.device))

    def __sklearn_tags__(self) -> Tags:
        tags = allow_all_inputs(super().__sklearn_tags__())
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
