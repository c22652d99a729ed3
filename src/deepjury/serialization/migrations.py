"""Conversion of older model formats. No other module has knowledge of them."""

from collections.abc import Callable
from typing import Any

from deepjury.nn.stacked_model import StateDict, add_prefix

Header = dict[str, Any]

_FORMAT_1_SCALE_FIELDS = {
    "flags_gaps": "has_missing_indicator",
    "ranks": "knot_values",
    "edges": "bin_edges",
    "ramp_means": "bin_means",
}


def migrate_format_1(old: Header, tensors: StateDict) -> tuple[Header, StateDict]:
    """Format 1 has one group of networks, and one object for both the schema and the preprocessor."""
    network, schema = old["plan"], dict(old["features"])
    if schema["kind"] == "table":
        for column in schema["columns"]:
            column["categories"] = column.pop("levels")
        view = "scaled"
        preprocessor = {
            "encodings": [
                {_FORMAT_1_SCALE_FIELDS.get(k, k): v for k, v in scale.items()} for scale in schema.pop("scales")
            ],
            "one_hot_codes": [range(len(column["categories"])) for column in schema["columns"] if column["categories"]],
        }
    else:
        view, preprocessor = "pixels", {"image_shape": schema["shape"]}
    recipe, error, is_distilled = network["recipe"], old["left_out_error"], old["rows_digest"] == "distilled"
    split_settings = {
        "fold_count": None if network["bootstrap"] else recipe["folds"],
        "bootstrap": network["bootstrap"],
        "holdout_fold_count": recipe["folds"] or 10,
    }
    group_summary = {"group": "networks", "members": network["n_members"], "error": error, "log_loss": None}
    group_summary |= {"weight": 1.0, "seconds": None, "description": network["encoder"]}
    header = {name: old[name] for name in ("classes", "class_type", "parameters", "target_name")} | {
        "input_schema": schema,
        "preprocessors": {view: preprocessor},
        "groups": [
            {
                "kind": "network",
                "name": "networks",
                "views": [view],
                "n_members": network["n_members"],
                "network": network,
            }
        ],
        "network_config": network,
        "combiner": {"weights": [1.0], "temperatures": [old["temperatures"]]},
        "decision_rule": {"positive_index": 1 if len(old["classes"]) == 2 else None},
        "summary": {
            "groups": [group_summary],
            "estimate": None if error is None else {"error": error},
            "split_settings": None if is_distilled else split_settings,
        },
        "digests": {} if is_distilled else {"labels": old["rows_digest"]},
    }
    return header, add_prefix(tensors, "groups.0")


#: By version: the function that converts that format to the next.
MIGRATIONS: dict[int, Callable[[Header, StateDict], tuple[Header, StateDict]]] = {1: migrate_format_1}
