"""Fitting under the caller's PyTorch modes, and inside scikit-learn's cross-validation."""

import joblib
import numpy as np
import pytest
import torch
from helpers import make_small_classifier
from sklearn.model_selection import cross_val_predict, cross_val_score


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad])
def test_fit_ignores_the_grad_mode_and_the_default_dtype(blobs, mode):
    expected = make_small_classifier().fit(*blobs).predict_proba(blobs[0])
    torch.set_default_dtype(torch.float64)
    try:
        with mode():
            actual = make_small_classifier().fit(*blobs).predict_proba(blobs[0])
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_array_equal(actual, expected)


def test_parallel_folds_share_a_checkpoint_directory(blobs, tmp_path):
    with joblib.parallel_config(backend="threading"):
        scores = cross_val_score(make_small_classifier(checkpoint_dir=tmp_path / "checkpoints"), *blobs, cv=3, n_jobs=3)
    assert scores.min() > 0.9


def test_class_weight_by_name_explains_cross_val_predict(blobs):
    labels = np.array(list("abcd"))[blobs[1]]
    with pytest.raises(ValueError, match="class_weight names 'a'.*cross_val_predict passes the labels as indices"):
        cross_val_predict(make_small_classifier(class_weight={"a": 2}), blobs[0], labels, method="predict_proba")
