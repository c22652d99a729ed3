"""The ranking of doubtful labels."""

import numpy as np
import pytest
from helpers import make_small_classifier


def test_suspects_are_the_switched_rows(blobs):
    X, y = blobs[0], blobs[1].copy()
    y[::24] = (y[::24] + 1) % 4
    suspects = make_small_classifier(n_members=5, recipe={"folds": 4}).fit(X, y).suspects()
    assert len(suspects) == 240 and len(set(suspects.index[:10]) & set(range(0, 240, 24))) >= 9
    assert suspects["suggestion"].iloc[0] == blobs[1][suspects.index[0]]
    with pytest.raises(ValueError, match="out-of-fold predictions"):
        make_small_classifier(n_members=1).fit(X, y).suspects()


def test_class_weight_does_not_put_correct_majority_labels_first():
    rng = np.random.default_rng(0)
    y = (rng.random(1200) < 0.06).astype(int)
    X = rng.normal(size=(1200, 2)) + y[:, None]
    unweighted, balanced = (
        make_small_classifier(n_members=4, cv=3, batch_size=128, class_weight=weight).fit(X, y).suspects()
        for weight in (None, "balanced")
    )
    assert len(set(balanced.index[:40]) & set(unweighted.index[:40])) >= 30
