"""`JuryClassifier`: the scikit-learn interface of an ensemble."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from deepjury.config.network_groups import NetworkGroups
from deepjury.config.options import VotingOptions
from deepjury.config.presets import get_preset, merge_parameters
from deepjury.config.schema import Distortion, Heads, Noise, Recipe, shorten_validation_errors
from deepjury.devices import reset_torch_modes, resolve_prediction_device
from deepjury.diversity.measures import Diversity, measure_diversity
from deepjury.ensemble.decision import DecisionRule
from deepjury.ensemble.distillation import distill_ensemble
from deepjury.ensemble.ensemble import Ensemble, MemberOutputs, Plan
from deepjury.ensemble.error_estimate import ErrorEstimate
from deepjury.ensemble.summary import FitSummary
from deepjury.estimators.fit_inputs import FitArguments, find_class_index
from deepjury.estimators.fit_procedure import FitDiagnostics, FitProcedure
from deepjury.estimators.suspects import rank_suspects
from deepjury.estimators.tags import allow_all_inputs
from deepjury.evaluation.importance import compute_permutation_importance
from deepjury.execution.executor import Executor
from deepjury.nn.custom import EncoderFactory
from deepjury.preprocessing.labels import MISSING, as_labels, encode_labels
from deepjury.serialization.model_file import Model, read_model, write_model
from deepjury.serialization.onnx import write_onnx


class JuryClassifier(ClassifierMixin, BaseEstimator):
    """An ensemble of diverse classifiers with calibrated probabilities and an out-of-fold error estimate.

    By default a table gets several groups of members (networks, boosted trees, a linear model) on shared folds,
    and images get networks of several architectures. Setting a network parameter, from `n_members` to
    `share_encoder`, selects one group of networks instead.

    Parameters
    ----------
    n_members : int or "auto"
        The number of networks.
    hidden_layer_sizes : tuple of int or "auto"
        The units of each layer, or the channels of a conv encoder.
    epochs : int or "auto"
        The passes over the rows. For a table, `"auto"` selects the length out of fold.
    batch_size : int or "auto"
        The maximum number of rows in a step.
    learning_rate : float or "auto"
        The peak learning rate.
    encoder : "auto", "dense", "conv", "pretrained" or callable
        The layers below the output layer. A callable returns a new `torch.nn.Module` for each member.
        `"pretrained"`, the default for photographs, trains the members on the features of the frozen `backbone`.
    denoising : "auto", "layerwise", "joint" or None
        Pre-train each layer as a denoising auto-encoder, or train a decoder together with the classifier.
    recipe : "auto", dict or Recipe
        Architecture details and the optimizer. A dict overrides only the fields that it names.
    noise : "auto", dict or Noise
        The corruption of each batch.
    code : None, "ovo", "ovr", "ecoc", "exhaustive", "dense", "sparse" or array of shape (class, dichotomy)
        The output code that replaces the softmax by binary problems.
    split_code : bool
        Give each dichotomy a network of its own, instead of an output of the member's network.
    bootstrap : float or None
        The size of each member's bootstrap sample, as a fraction of the rows or of the `groups`.
    switch_rate : float
        The fraction of each learner's targets that is changed at random.
    emphasis : (float, float), "auto" or None
        The alpha and beta of pre-emphasis. `"auto"` selects them on validation rows.
    guide : classifier or None
        The scikit-learn classifier whose predictions set the emphasis; by default the same networks.
    guide_folds : int or None
        The number of folds, if the guide should predict out of fold.
    distortion : "auto", "elastic", dict, Distortion or None
        The random warps of images.
    share_encoder : bool, dict or Heads
        Train one encoder, with the members as small heads on its features.
    network_groups : dict or None
        Several groups of networks on shared folds: by name, the values that replace `"auto"` in each. With
        `n_members` or `share_encoder`, or without folds, only the first group is trained.
    backbone : "auto", str or path
        The pretrained image model: its name on the Hugging Face hub, or a local directory.
    text_backbone : "auto", str, path or None
        The pretrained model for text columns, given like `backbone`. With None, text is used only as n-grams.
    text_columns : sequence of str or None
        Columns to read as free text, besides those that are recognized as such.
    image_columns : sequence of str or None
        Columns whose strings are paths of images.
    compute_budget : "fast", "default" or "best"
        Trades training time for accuracy in everything that is `"auto"`.
    cv : int, splitter, iterable of index pairs or None
        The folds of the out-of-fold predictions. A count gives stratified folds that keep groups whole.
    decision_metric : None, "accuracy", "balanced_accuracy", "f1" or "mcc"
        The metric that the decision rule maximises out of fold. None predicts the most probable class.
    positive_class : label or None
        The class to which `threshold_` applies. For two classes it has a default.
    voting : "soft" or "hard"
        Average the members' probabilities, or count their votes. It can change after fitting.
    decoding : "loss" or "vote"
        How a code's outputs become class scores. It can change after fitting.
    vote_on : "classes" or "dichotomies"
        Whether a code is decoded before or after the vote. It can change after fitting.
    image_shape : (height, width), (height, width, channels) or None
        Read flat rows as images of this shape.
    class_weight : "balanced", dict or None
        The loss weight of each class. It shifts the probabilities towards the weighted classes.
    time_limit : float or None
        The seconds that `fit` may take. If they are insufficient, it drops groups or members and shortens training.
    checkpoint_dir : path or None
        The directory from which an interrupted fit resumes.
    warm_start : bool
        Keep the fitted members, and train only the networks that `n_members` adds.
    device : "auto", "cpu", "cuda" or "cuda:N"
        Where networks train and predict.
    n_jobs : int or None
        The number of joblib workers. None uses all cores, or one GPU, from this process.
    random_state : int, NumPy generator or None
        The seed. Global random state is never used.
    verbose : bool
        Print the plan, progress bars and the leaderboard to standard error.

    Attributes
    ----------
    classes_, n_features_in_, feature_names_in_, target_name_
        As in scikit-learn, and the name of `y`.
    plan_ : Plan
        The networks' configuration with every `"auto"` resolved; `plan_.groups` has each kept group's.
    features_ : Schema
        How inputs are parsed; see `features_.describe()`.
    leaderboard_ : DataFrame
        Each trained group's out-of-fold error and log loss, weight and seconds.
    error_estimate_ : ErrorEstimate or None
        The out-of-fold error, with its 95% interval and its row count.
    left_out_error_ : float or None
        `error_estimate_.error`.
    left_out_proba_ : array of shape (row, class) or None
        Out-of-fold probabilities, with NaN for a row that every member trained on.
    threshold_, positive_class_
        The decision threshold or None, and the class to which it applies.
    validation_error_ : float or None
        The error on `X_val`.
    emphasis_losses_ : dict or None
        With `emphasis="auto"`, the validation log loss of each (alpha, beta).
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        n_members: int | str = "auto",
        *,
        hidden_layer_sizes: tuple[int, ...] | str = "auto",
        epochs: int | str = "auto",
        batch_size: int | str = "auto",
        learning_rate: float | str = "auto",
        encoder: str | EncoderFactory = "auto",
        denoising: str | None = "auto",
        recipe: Recipe | dict[str, Any] | str = "auto",
        noise: Noise | dict[str, Any] | str = "auto",
        code: Any = None,
        split_code: bool = False,
        bootstrap: float | None = None,
        switch_rate: float = 0.0,
        emphasis: tuple[float, float] | str | None = None,
        guide: Any = None,
        guide_folds: int | None = None,
        distortion: Distortion | dict[str, Any] | str | None = "auto",
        share_encoder: bool | Heads | dict[str, Any] = False,
        network_groups: NetworkGroups | None = None,
        backbone: str | os.PathLike[str] = "auto",
        text_backbone: str | os.PathLike[str] | None = "auto",
        text_columns: Sequence[str] | None = None,
        image_columns: Sequence[str] | None = None,
        compute_budget: str = "default",
        cv: Any = None,
        decision_metric: str | None = None,
        positive_class: Any = None,
        voting: str = "soft",
        decoding: str = "loss",
        vote_on: str = "classes",
        image_shape: tuple[int, ...] | None = None,
        class_weight: dict[Any, float] | str | None = None,
        time_limit: float | None = None,
        checkpoint_dir: str | os.PathLike[str] | None = None,
        warm_start: bool = False,
        device: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_members = n_members
        self.hidden_layer_sizes = hidden_layer_sizes
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.encoder = encoder
        self.denoising = denoising
        self.recipe = recipe
        self.noise = noise
        self.code = code
        self.split_code = split_code
        self.bootstrap = bootstrap
        self.switch_rate = switch_rate
        self.emphasis = emphasis
        self.guide = guide
        self.guide_folds = guide_folds
        self.distortion = distortion
        self.share_encoder = share_encoder
        self.network_groups = network_groups
        self.backbone = backbone
        self.text_backbone = text_backbone
        self.text_columns = text_columns
        self.image_columns = image_columns
        self.compute_budget = compute_budget
        self.cv = cv
        self.decision_metric = decision_metric
        self.positive_class = positive_class
        self.voting = voting
        self.decoding = decoding
        self.vote_on = vote_on
        self.image_shape = image_shape
        self.class_weight = class_weight
        self.time_limit = time_limit
        self.checkpoint_dir = checkpoint_dir
        self.warm_start = warm_start
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @classmethod
    def from_preset(cls, name: str, **changes: Any) -> Self:
        """Return the estimator of the preset `name`, with the parameters in `changes` overridden."""
        return cls(**merge_parameters(get_preset(name), changes))

    @reset_torch_modes()
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        X_unlabeled: Any = None,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Train the ensemble.

        Parameters
        ----------
        X : array, sparse matrix, tensor, DataFrame or sequence
            Rows of a table, images of shape (n, height, width) or (n, height, width, channel), or a sequence of
            texts, of image paths or of Pillow images.
        y : array of shape (n,)
            The labels. A row whose label is None or NaN is used only for denoising.
        sample_weight : array of shape (n,) or None
            The weight of each row in training and in the error estimate.
        groups : array of shape (n,) or None
            The entity, such as a person, of each row. An entity's rows stay in one fold.
        X_unlabeled : like `X`, or None
            Further rows for denoising.
        X_val, y_val : like `X` and `y`, or None
            Rows that decide `emphasis="auto"` and early stopping, and are never trained on.
        """
        procedure = self._plan_fit(FitArguments(X, y, sample_weight, groups, X_unlabeled, X_val, y_val))
        return self._set_model(*procedure.fit_model())

    @reset_torch_modes()
    def estimate_seconds(self, X: Any, y: Any) -> float:
        """Return the approximate time of `fit(X, y)` in this process, from timing a small part of it."""
        return self._plan_fit(FitArguments(X, y)).estimate_seconds()

    def predict(self, X: Any) -> np.ndarray:
        """Return the label of each row of `X`: the most probable one, unless there is a decision threshold."""
        indices = self.get_decision_rule().select_indices(self.predict_proba(X))
        return self.classes_[indices]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return (row, class) probabilities for `X`, in the order of `classes_`."""
        return self._map_outputs(MemberOutputs.compute_probabilities, X)

    def predict_members(self, X: Any) -> np.ndarray:
        """Return (member, row, class) probabilities for `X`. With one group their mean is the soft vote."""
        return self._map_outputs(MemberOutputs.compute_member_probabilities, X).swapaxes(0, 1)

    def verdicts(self, X: Any, proba: bool = False) -> pd.DataFrame:
        """Return the `prediction`, `confidence` and `disagreement` of each row of `X`.

        `confidence` is the prediction's probability, and `disagreement` the fraction of members that predict
        another class. With `proba`, a column `p(class)` follows for each class.
        """
        rule = self.get_decision_rule()

        def append_disagreement(outputs: MemberOutputs) -> Tensor:
            probabilities = outputs.compute_probabilities()
            differs = (
                rule.select_classes(outputs.compute_member_probabilities())
                != rule.select_classes(probabilities)[:, None]
            )
            return torch.column_stack([probabilities, differs.float().mean(1)])

        values = self._map_outputs(append_disagreement, X)
        indices = rule.select_indices(values[:, :-1])
        columns = {
            "prediction": self.classes_[indices],
            "confidence": values[np.arange(len(values)), indices],
            "disagreement": values[:, -1],
        }
        if proba:
            columns |= {f"p({label})": values[:, index] for index, label in enumerate(self.classes_)}
        return pd.DataFrame(columns, index=X.index if isinstance(X, pd.DataFrame | pd.Series) else None)

    def diversity(self, X: Any, y: Any) -> Diversity:
        """Measure how much the members' predictions differ on the rows of `X` that have a label in `y`."""
        rule = self.get_decision_rule()
        predictions = self._map_outputs(lambda outputs: rule.select_classes(outputs.compute_member_probabilities()), X)
        labels = encode_labels(as_labels(y, len(predictions)), self.classes_)
        return measure_diversity(predictions[labels != MISSING].T, labels[labels != MISSING])

    def compute_feature_importance(
        self, X: Any, y: Any, *, max_rows: int | None = None, random_state: Any = 0
    ) -> pd.DataFrame:
        """Return the permutation `importance` of each input column, largest first, indexed by the column's name.

        It is the increase in log loss when the column is shuffled. `low` and `high` are its 95% interval.

        Parameters
        ----------
        X, y : like those of `fit`
            Labelled rows that the model did not train on.
        max_rows : int or None
            The size of the random sample of rows; by default 5,000, and fewer for more than 60 columns.
        random_state : int, NumPy generator or None
            The seed of the sample and the permutations.
        """
        check_is_fitted(self)
        return compute_permutation_importance(self, X, y, max_rows, random_state)

    def suspects(self) -> pd.DataFrame:
        """Return the training rows that have an out-of-fold prediction, with the most doubtful label first.

        The index is the row's position in `X`. `doubt` is the probability of `suggestion`, the most probable
        other class, minus that of `label`.
        """
        check_is_fitted(self)
        return rank_suspects(self._diagnostics, self.classes_)

    def get_decision_rule(self) -> DecisionRule:
        """Return the rule that turns probabilities into class indices."""
        check_is_fitted(self)
        rule = self.ensemble_.decision_rule
        if rule.threshold is not None and self.voting == "hard":
            raise ValueError("a decision threshold applies to probabilities, so it needs voting='soft'")
        return rule

    def set_threshold(self, threshold: float | None, positive_class: Any = None) -> Self:
        """Predict `positive_class`, by default `positive_class_`, exactly if its probability reaches `threshold`.

        A `threshold` of None restores the most probable class.
        """
        check_is_fitted(self)
        index = self.ensemble_.decision_rule.positive_index
        index = index if positive_class is None else find_class_index(positive_class, self.classes_)
        if threshold is not None and index is None:
            raise ValueError(f"a threshold needs positive_class, as there are {len(self.classes_)} classes")
        with shorten_validation_errors():
            ensemble = replace(self.ensemble_, decision_rule=DecisionRule(positive_index=index, threshold=threshold))
        return self._set_model(replace(self._model, ensemble=ensemble), self._diagnostics)

    @reset_torch_modes()
    def distill(self, X: Any, *, hidden_layer_sizes: Any = None, epochs: int | None = None) -> "JuryClassifier":
        """Return a classifier of one network that has learnt this ensemble's probabilities.

        Parameters
        ----------
        X : like the `X` of `fit`
            The training rows, and any more of their kind. No labels are needed.
        hidden_layer_sizes : tuple of int or None
            The student's layers; by default those of a member network.
        epochs : int or None
            The student's epochs; by default three times a member network's.
        """
        check_is_fitted(self)
        sizes = None if hidden_layer_sizes is None else np.ravel(hidden_layer_sizes).tolist()
        overrides = {
            name: value for name, value in (("hidden_layer_sizes", sizes), ("epochs", epochs)) if value is not None
        }
        executor = Executor(resolve_prediction_device(self.device), verbose=bool(self.verbose))
        ensemble = distill_ensemble(
            self.ensemble_, self._get_voting_options(), self.features_.parse_rows(X), overrides, executor
        )
        inherited = {name: getattr(self, name) for name in ("encoder", "image_shape", "device", "verbose")}
        student = JuryClassifier(
            1, hidden_layer_sizes=ensemble.plan.hidden_layer_sizes, random_state=ensemble.plan.seed, **inherited
        )
        summary = FitSummary.from_single_group(ensemble.groups[0].config)
        return student._set_model(Model(ensemble, self.classes_, student.get_params(), summary, {}, self.target_name_))

    @reset_torch_modes()
    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the model to `path` as ONNX, including its preprocessing, combiner and decision rule."""
        self.get_decision_rule()
        write_onnx(path, self.ensemble_, self._get_voting_options(), self.classes_)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file. If that fails, an existing file at `path` is unchanged."""
        check_is_fitted(self)
        write_model(path, replace(self._model, parameters=self.get_params(deep=False), target_name=self.target_name_))

    @property
    def ensemble_(self) -> Ensemble:
        return self._model.ensemble

    @property
    def plan_(self) -> Plan:
        return self.ensemble_.plan

    @property
    def leaderboard_(self) -> pd.DataFrame:
        return self._model.summary.build_leaderboard()

    @property
    def error_estimate_(self) -> ErrorEstimate | None:
        return self._model.summary.estimate

    @property
    def threshold_(self) -> float | None:
        return self.ensemble_.decision_rule.threshold

    @threshold_.setter
    def threshold_(self, threshold: float | None) -> None:
        self.set_threshold(threshold)

    @property
    def positive_class_(self) -> Any:
        index = self.ensemble_.decision_rule.positive_index
        return None if index is None else self.classes_.tolist()[index]

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self.features_.names is None:
            raise AttributeError("the model was fitted on rows without column names")
        return np.array(self.features_.names, object)

    def __sklearn_tags__(self) -> Tags:
        return allow_all_inputs(super().__sklearn_tags__())

    def _plan_fit(self, arguments: FitArguments) -> FitProcedure:
        previous = getattr(self, "_model", None) if self.warm_start else None
        return FitProcedure(self.get_params(deep=False), arguments, previous)

    def _set_model(self, model: Model, diagnostics: FitDiagnostics | None = None) -> Self:
        self._model, self._diagnostics = model, diagnostics or FitDiagnostics()
        self.classes_, self.target_name_, self.features_ = (model.classes, model.target_name, model.ensemble.schema)
        self.n_features_in_ = self.features_.n_columns
        self.left_out_error_ = model.summary.estimate and model.summary.estimate.error
        self.left_out_proba_ = self._diagnostics.out_of_fold_probabilities
        self.validation_error_ = self._diagnostics.validation_error
        self.emphasis_losses_ = self._diagnostics.emphasis_losses
        return self

    def _get_voting_options(self) -> VotingOptions:
        return VotingOptions.from_parameters(vars(self))

    @reset_torch_modes()
    def _map_outputs(self, function: Callable[[MemberOutputs], Tensor], X: Any) -> np.ndarray:
        check_is_fitted(self)
        rows, device = self.features_.parse_rows(X), resolve_prediction_device(self.device)
        return self.ensemble_.map_outputs(function, rows, device, self._get_voting_options()).numpy()


@reset_torch_modes()
def load(path: str | os.PathLike[str], encoder: EncoderFactory | None = None) -> JuryClassifier:
    """Open the model file at `path`. A model with a custom `encoder` needs that function, as the file has no code."""
    model, known = read_model(path, encoder), JuryClassifier().get_params().keys()
    return JuryClassifier(**{name: value for name, value in model.parameters.items() if name in known})._set_model(
        model
    )
