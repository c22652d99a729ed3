"""Finding classes, and matching labels to them."""

import numpy as np
import pandas as pd
import pytest

from deepjury.preprocessing.labels import MISSING, UNKNOWN, as_labels, encode_labels, find_classes


@pytest.mark.parametrize(
    ("labels", "classes", "indices"),
    [
        ("yes yes Yes no no NO", "no yes", [1, 1, 1, 0, 0, 0]),
        ("1 1.0 0 0.0 NA", "0 1", [1, 1, 0, 0, MISSING]),
        ("café café cafe\u0301 tea", "café tea", [0, 0, 0, 1]),
        ("y y yes n no no", "no y", [1, 1, 1, 0, 0, 0]),
    ],
)
def test_spellings_of_a_class_are_merged_with_a_warning(labels, classes, indices):
    labels = pd.Series(labels.split())
    with pytest.warns(UserWarning, match="other spellings"):
        actual_classes = find_classes(labels)
    assert actual_classes.tolist() == classes.split() and encode_labels(labels, actual_classes).tolist() == indices


@pytest.mark.parametrize(
    ("classes", "labels", "indices"),
    [
        ([0, 1], ["1.0", "0.0", "NA", "2"], [1, 0, MISSING, UNKNOWN]),
        ([0.0, 1.0], ["1", "0", None], [1, 0, MISSING]),
        ([False, True], ["TRUE", "0", "false"], [1, 0, 0]),
        (["hId", "hid"], ["hid", "hId", "HID", "NA"], [1, 0, UNKNOWN, UNKNOWN]),
    ],
)
def test_text_labels_match_the_classes_of_a_model(classes, labels, indices):
    assert encode_labels(pd.Series(labels), np.array(classes)).tolist() == indices


def test_one_column_frame_is_its_series():
    frame = pd.DataFrame({"grade": pd.Categorical([1.5, 2.5, None])})
    pd.testing.assert_series_equal(as_labels(frame, 3), frame["grade"])


def test_decimal_codes_are_classes_only_if_categorical():
    labels = pd.Series([f"{index % 30},5" for index in range(90)])
    assert len(find_classes(labels.astype("category"))) == 30
    with pytest.raises(ValueError, match="regression"):
        find_classes(labels)
