"""Network groups."""

import numpy as np
import torch
from helpers import make_overlapping_classes, make_small_classifier
from sklearn.model_selection import KFold

from deepjury import JuryClassifier


def test_out_of_fold_rows_select_the_epoch_count():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 8))
    noisy, nonlinear = X[:, 0] + 2 * rng.normal(size=300) > 0, X[:, 0] * X[:, 1] > 0
    few, many = (JuryClassifier(9, random_state=0).fit(X, y).plan_.epochs for y in (noisy, nonlinear))
    assert many > 2 * few


def test_members_do_not_depend_on_the_member_count(blobs):
    parameters = {"recipe": {"folds": 5}, "switch_rate": 0.1}
    few, many = (
        make_small_classifier(n_members=n, **parameters).fit(*blobs).ensemble_.groups[0].members.weights for n in (2, 5)
    )
    torch.testing.assert_close(few["head.weight"], many["head.weight"][:2], atol=1e-4, rtol=1e-4)


def test_out_of_fold_probabilities_come_from_the_member_of_each_fold():
    X, y = make_overlapping_classes(240, 0)
    classifier = make_small_classifier(n_members=4, cv=KFold(3)).fit(X, y)
    members = classifier.predict_members(X)
    expected = np.concatenate([members[1 + fold, 80 * fold : 80 * (fold + 1)] for fold in range(3)])
    # The temperature of the out-of-fold probabilities is cross-fitted, so only their ranking is equal.
    assert np.array_equal(classifier.left_out_proba_.argsort(1), expected.argsort(1))
