"""Matching the column names that a model or an option expects against those that a table has."""

import difflib
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence


def normalize_name(name: str) -> str:
    """Remove the differences in letter case, Unicode form and whitespace."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def match_names(names: Sequence[str], expected_names: Collection[str]) -> list[str]:
    """Return `names`, each respelled as the expected name that it matches uniquely after normalization."""
    name_set, expected_set = set(names), set(expected_names)
    unmatched = defaultdict(list)
    for expected_name in expected_set - name_set:
        unmatched[normalize_name(expected_name)].append(expected_name)
    if not unmatched:
        return list(names)
    keys = {name: normalize_name(name) for name in name_set - expected_set}
    key_counts = Counter(keys.values())
    spellings = {name: unmatched[key][0] for name, key in keys.items() if key_counts[key] == len(unmatched[key]) == 1}
    return [spellings.get(name, name) for name in names]


def check_names_present(names: Sequence[str], required_names: Collection[str]) -> None:
    for name in required_names:
        if name not in names:
            examples = ", ".join(map(repr, difflib.get_close_matches(name, names, 1) or names[:8]))
            raise ValueError(f"it has no column {name!r}; among its {len(names):,} it has {examples}")


def check_names_unique(names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"the column name {name!r} is used twice; each column needs its own name")
