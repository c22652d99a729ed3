"""Both estimators under scikit-learn's own checks and meta-estimators."""

import pickle

import numpy as np
import pytest
from helpers import keep_all_groups, make_default_classifier, make_small_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from deepjury import DenoisingEncoder, JuryClassifier

WEIGHT_FAILURE_REASON = "a repeated row changes the batches and the folds, so it equals a weight only in expectation"


EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": WEIGHT_FAILURE_REASON,
    "check_sample_weight_equivalence_on_sparse_data": WEIGHT_FAILURE_REASON,
}


@parametrize_with_checks(
    [make_small_classifier(n_members=2, epochs=20), DenoisingEncoder((8,), epochs=1)],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES if isinstance(estimator, JuryClassifier) else {},
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_pipeline_grid_search_and_pickle(blobs):
    grid = {"juryclassifier__code": [None, "ovo"], "juryclassifier__epochs": np.array([1, 8])}
    pipeline = make_pipeline(StandardScaler(), make_small_classifier())
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=2, error_score="raise").fit(*blobs)
    assert search.best_params_["juryclassifier__epochs"] == 8
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict_proba(blobs[0]), search.predict_proba(blobs[0]))


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_classifiers_one_label,
        estimator_checks.check_dict_unchanged,
        estimator_checks.check_estimators_overwrite_params,
        estimator_checks.check_estimators_pickle,
        estimator_checks.check_fit_idempotent,
        estimator_checks.check_fit2d_1feature,
        estimator_checks.check_methods_subset_invariance,
        estimator_checks.check_n_features_in_after_fitting,
        estimator_checks.check_readonly_memmap_input,
        estimator_checks.check_sample_weights_not_overwritten,
    ],
    ids=lambda check: check.__name__,
)
def test_estimator_checks_on_several_groups(check):
    """A fit of several groups is slower, so it gets only the checks that depend on the kind of member."""
    with keep_all_groups():
        check("JuryClassifier", make_default_classifier(cv=2))


def test_row_order_changes_the_probabilities_of_several_groups_only_by_rounding(mixed_table, multi_group_classifier):
    """`check_methods_sample_order_invariance` has a tolerance below the precision of float32."""
    forward, backward = (multi_group_classifier.predict_proba(mixed_table[0][::step]) for step in (1, -1))
    np.testing.assert_allclose(forward, backward[::-1], atol=1e-6)
