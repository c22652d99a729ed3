"""Models in every released format."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from deepjury import load

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("format-*/*.csv")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_saved_models_open_with_the_same_predictions(path):
    """The fixtures are never written again. Between them they have every kind of column and layer."""
    rows, classifier = pd.read_csv(path), load(path.with_suffix(".jury"))
    expected = rows.filter(like="p(")
    actual = classifier.verdicts(rows.drop(columns=expected.columns), proba=True)[expected.columns]
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_a_format_1_model_supports_warm_start_on_its_rows_and_rejects_other_features(blobs, tmp_path):
    """The fixture is `make_small_classifier().fit(*blobs)` as the release with format 1 saved it."""
    X, y = blobs
    original = load(FIXTURES / "format-1" / "blobs.jury")
    expected = original.predict_members(X)
    with pytest.raises(ValueError, match="these features differ"):
        original.set_params(warm_start=True, n_members=5).fit(X[:, ::-1], y)
    original.fit(X, y).save(tmp_path / "grown.jury")
    members = load(tmp_path / "grown.jury").predict_members(X)
    np.testing.assert_allclose(members[:3], expected, atol=1e-5)
    assert len(members) == 5 and (members[3:].argmax(2) == y).mean() > 0.95
