"""`DenoisingEncoder`."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from deepjury import DenoisingEncoder


def test_learnt_features_are_robust_to_masking_noise(digits):
    X, y = digits
    noisy = X * (np.random.default_rng(0).random(X.shape) > 0.25)

    def measure_drift(encoder):
        clean = encoder.fit_transform(X)
        return np.mean((encoder.transform(noisy) - clean) ** 2) / clean.var(0).mean()

    parameters = {"hidden_layer_sizes": (32, 16), "epochs": 40, "learning_rate": 0.03, "random_state": 0}
    trained = DenoisingEncoder(**parameters)
    assert measure_drift(trained) < 0.8 * measure_drift(
        DenoisingEncoder(**parameters | {"epochs": 1, "learning_rate": 1e-9})
    )
    assert make_pipeline(trained, LogisticRegression()).fit(X, y).score(X, y) > 0.9
    assert len(trained.get_feature_names_out()) == 16
