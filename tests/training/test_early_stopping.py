"""`recipe.patience`."""

import numpy as np
from helpers import make_small_classifier

from deepjury import Noise


def test_early_stopping_keeps_each_members_best_epoch():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 40)), rng.integers(2, size=300)
    X[:, 0] += y
    parameters = {"hidden_layer_sizes": (64,), "learning_rate": 0.002, "n_members": 2, "noise": Noise()}
    recipe = {"schedule": "constant", "label_smoothing": 0, "folds": None}

    def compute_losses(epochs, **overrides):
        classifier = make_small_classifier(epochs=epochs, recipe=recipe | overrides, **parameters).fit(
            X[:150], y[:150], X_val=X[150:], y_val=y[150:]
        )
        return -np.log(classifier.predict_members(X[150:])[:, np.arange(150), y[150:]]).mean(1)

    curve = np.array([compute_losses(epochs) for epochs in range(1, 21)])
    assert (curve.argmin(0) < 17).all()
    np.testing.assert_allclose(compute_losses(100_000, patience=8), curve.min(0), rtol=1e-5)
