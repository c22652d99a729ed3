"""The kinds of member group."""

from pkgutil import resolve_name

from deepjury.ensemble.groups.base import MemberGroup

#: One line for each kind, cheapest first. Groups train in this order, and a time limit drops the last ones.
_CLASS_NAMES = (
    "linear:LinearGroup",
    "trees:TreeGroup",
    "network:NetworkGroup",
)
_CLASSES = [resolve_name(f"{__package__}.{name}") for name in _CLASS_NAMES]

GROUP_TYPES: dict[str, type[MemberGroup]] = {group_type.config_type.kind: group_type for group_type in _CLASSES}
