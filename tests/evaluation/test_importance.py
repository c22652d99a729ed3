"""Permutation importance by input column."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import make_small_classifier
from sklearn.inspection import permutation_importance
from sklearn.metrics import log_loss

from deepjury import JuryClassifier
from deepjury.evaluation import importance


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "customer_id": [f"c{index}" for index in range(600)],
            "noise": rng.normal(size=600),
            "amount": rng.normal(size=600),
            "plan": pd.Categorical(rng.choice(["basic", "plus", "pro"], 600)),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=600), "D"),
        }
    )
    y = np.where(3 * X["amount"] + 3 * (X["plan"] == "pro") + rng.logistic(size=600) > 1, "yes", "no")
    return make_small_classifier().fit(X[:300], y[:300]), X[300:], y[300:]


def test_importance_matches_scikit_learn(table):
    classifier, X, y = table
    result = classifier.compute_feature_importance(X, y)
    expected = permutation_importance(
        classifier, X, y, scoring=lambda model, X, y: -log_loss(y, model.predict_proba(X)), n_repeats=8, random_state=0
    )
    assert result.loc[X.columns, "importance"].to_numpy() == pytest.approx(
        expected.importances_mean, rel=0.15, abs=0.02
    )
    assert list(result.index[:2]) == ["amount", "plan"] and (result["low"][:2] > 0).all()
    assert result.loc["noise", "low"] < 0.005 and result.loc["customer_id"].tolist() == [0, 0, 0]


def test_importance_ignores_column_order_extra_columns_and_batching(table, monkeypatch):
    classifier, X, y = table
    original, expected = X.copy(), classifier.compute_feature_importance(X, y)
    monkeypatch.setattr(importance, "MAX_BATCH_VALUES", 1)
    reordered = X.iloc[:, :0:-1].assign(extra=1)
    pd.testing.assert_frame_equal(classifier.compute_feature_importance(reordered, y), expected, atol=1e-5)
    pd.testing.assert_frame_equal(X, original)


def test_rows_are_bounded_and_columns_share_a_prediction_call(table, monkeypatch):
    classifier, X, y = table
    row_counts, predict_proba = [], JuryClassifier.predict_proba
    monkeypatch.setattr(JuryClassifier, "predict_proba", lambda *a: row_counts.append(len(a[1])) or predict_proba(*a))
    classifier.compute_feature_importance(X, y, max_rows=50)
    assert len(row_counts) == 2 and row_counts[0] == 50 and row_counts[1] <= 4 * 50


def test_arrays_and_sparse_matrices_have_numbered_columns(blobs):
    X, y = blobs
    classifier = make_small_classifier().fit(X, y)
    result = classifier.compute_feature_importance(X, y)
    assert set(result.index[:4]) == set("0123")
    for other_X in (scipy.sparse.csr_array(X), pd.DataFrame(X)):
        pd.testing.assert_frame_equal(classifier.compute_feature_importance(other_X, y), result, atol=1e-4)


def test_invalid_arguments_are_rejected(table):
    classifier, X, y = table
    for arguments, options, message in [
        ((X, y), {"max_rows": 1}, "max_rows must be"),
        ((X, ["maybe"] * 300), {}, "no label in the data"),
        ((X[:1], y[:1]), {}, "at least 2 labelled rows"),
        ((X.drop(columns="amount"), y), {}, "'amount'"),
        ((np.zeros((300, 4, 4)), y), {}, "got images"),
    ]:
        with pytest.raises(ValueError, match=message):
            classifier.compute_feature_importance(*arguments, **options)
