"""The spellings of class labels: which of them are one class, and which mean that the label is missing."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection

import pandas as pd

from deepjury.io.cells import MISSING_WORDS, TEXT_DTYPE

_NUMBER = re.compile(r"[+-]?\d+(?:[.,]\d+)?")
#: Beside numeric classes these are missing labels. "None" and "-" may be classes, as in None, 1, 2.
_MISSING_LABELS = set(MISSING_WORDS) - {"none", "-"}
#: Spreadsheet errors and the NULL of database exports. They are missing labels beside any classes.
_NULL_MARKERS = {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!", "\\n", "<na>"}
_BOOLEAN_PAIRS = (("true", "false"), ("yes", "no"), ("1", "0"), ("y", "n"), ("t", "f"))
_BOOLEAN_WORDS = {"true", "false", "yes", "no"}
#: In shorter labels, such as a and A or the genotypes AA, Aa and aa, the letter case is the distinction.
_MIN_CASELESS_LENGTH = 3


def normalize_label(label: str) -> str:
    """Remove the differences that never distinguish classes: Unicode form, spacing, the .0 of 1.0."""
    text = unicodedata.normalize("NFC", label).replace("\u200b", "").replace("\ufeff", "")  # zero-width spaces
    return re.sub(r"^([+-]?\d+)(?:\.0+|,00?)$", r"\1", " ".join(text.split()))


def is_missing_label(label: str, classes: Collection[str]) -> bool:
    """Return whether `label` is a marker such as #N/A, or a word such as NA beside numeric `classes`."""
    if label.strip().lower() in _NULL_MARKERS:
        return True
    if label.strip().lower() not in _MISSING_LABELS:
        return False
    return len(classes) >= 2 and all(_NUMBER.fullmatch(name.strip()) for name in classes)


def get_class_keys(labels: Collection[str]) -> dict[str, str]:
    """Return a key for each of the distinct `labels`. Labels with the same key are one class."""
    keys = {label: normalize_label(label) for label in labels}
    lowercase_keys = {key.lower() for key in keys.values()}
    truth_values = {
        word: str(word == pair[0])
        for pair in _BOOLEAN_PAIRS
        for word in pair
        if word in _BOOLEAN_WORDS or word.isdigit() or lowercase_keys.issuperset(pair)
    }
    if lowercase_keys & _BOOLEAN_WORDS and lowercase_keys <= truth_values.keys():
        return {label: truth_values[key.lower()] for label, key in keys.items()}
    spellings = defaultdict(set)
    for key in keys.values():
        spellings[key.lower()].add(key)
    # Lower, upper and title case are typing habits. Any other pattern, as in hid and hId, is deliberate.
    caseless = {
        word
        for word, forms in spellings.items()
        if (len(word) >= _MIN_CASELESS_LENGTH or word in ("no", "ok"))
        and forms <= {word, word.upper(), word.title(), word.capitalize()}
    }
    return {label: key.lower() if key.lower() in caseless else key for label, key in keys.items()}


def unify_labels(labels: pd.Series) -> pd.Series:
    """Give each class of text `labels` its most frequent spelling, and make missing labels NaN."""
    counts = labels.value_counts()
    if pd.api.types.infer_dtype(counts.index.to_numpy()) != "string":
        return labels
    names = counts[counts > 0].sort_index().sort_values(ascending=False, kind="stable").index.tolist()
    classes = {normalize_label(name) for name in names if name.strip().lower() not in _MISSING_LABELS | _NULL_MARKERS}
    missing_names = {name for name in names if is_missing_label(name, classes)}
    keys = get_class_keys([name for name in names if name not in missing_names])
    spellings: dict[str, str] = {}
    for name in sorted(keys, key=lambda name: normalize_label(name) != name):  # 1 is preferred to 1.0
        spellings.setdefault(keys[name], name)
    if len(spellings) == len(names):
        return labels
    unified = labels.astype(TEXT_DTYPE).map({name: spellings[key] for name, key in keys.items()}).astype(TEXT_DTYPE)
    return unified.astype("category") if isinstance(labels.dtype, pd.CategoricalDtype) else unified


def convert_integer_labels(labels: pd.Series) -> pd.Series:
    """Return text labels as integers, if each integer is written exactly as its label."""
    if not isinstance(labels.dtype, pd.StringDtype):
        return labels
    for sample in (labels.iloc[:100], labels):  # most text fails on the first sample
        if not sample.drop_duplicates().dropna().str.fullmatch(r"(?:0|-?[1-9]\d{0,14})").all():
            return labels
    return labels.astype("int64[pyarrow]").astype("Int64")
