"""Turning a command's DATA argument into a `Source`, and reading it with its notes logged."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from deepjury.cli.console import log_message
from deepjury.io.options import ColumnRoles, ExpectedTable, ReadOptions

if TYPE_CHECKING:
    from deepjury.estimators.classifier import JuryClassifier
    from deepjury.io.dataset import Dataset
    from deepjury.io.sources import Source

_MAX_LISTED_CLASSES = 30
#: A column that was missing more often in training may be empty in a whole streamed file.
_MAX_FILLED_MISSING_FRACTION = 0.99


def create_training_source(
    estimator: "JuryClassifier", location: str, roles: ColumnRoles, read_options: ReadOptions
) -> "Source":
    """Return the source of training rows for an unfitted `estimator`."""
    import numpy as np

    from deepjury.estimators.image_encoder import requests_backbone, requests_scratch_training
    from deepjury.io.sources import Source
    from deepjury.preprocessing.pixels import resolve_image_shape

    shape = estimator.image_shape
    if shape is not None:
        shape = resolve_image_shape(shape)[: np.size(shape)]
    source, parameters = Source(location, roles=roles, options=read_options, image_shape=shape), estimator.get_params()
    if shape is None and requests_backbone(parameters):
        return replace(source, lazy_decoding="always")
    return source if requests_scratch_training(parameters) else replace(source, lazy_decoding="photographs")


def create_model_source(
    estimator: "JuryClassifier",
    location: str,
    read_options: ReadOptions,
    *,
    part: str = "test",
    labelled: bool = True,
    target: str | None = None,
    id_column: str | None = None,
) -> "Source":
    """Return a source that reads `location` as the training rows of the fitted `estimator` were read."""
    from deepjury.io.sources import Source

    schema = estimator.features_
    columns = getattr(schema, "columns", ())
    is_photos = schema.kind == "photos"
    image_names = schema.names or () if is_photos else tuple(c.name for c in columns if c.kind == "image")
    expected = ExpectedTable(
        schema.names or (),
        tuple(column.name for column in columns if column.kind != "number"),
        getattr(schema, "table_format", None),
        tuple(column.name for column in columns if column.missing_fraction < _MAX_FILLED_MISSING_FRACTION),
    )
    return Source(
        location,
        part,
        labelled,
        ColumnRoles(target=target or estimator.target_name_, id_column=id_column, images=image_names),
        read_options,
        expected,
        image_shape=schema.shape,
        lazy_decoding="always" if is_photos else "never",
    )


def read_dataset(source: "Source") -> "Dataset":
    """Read all rows of `source`. Log the reader's notes, the row counts and the class counts."""
    import pandas as pd

    dataset = source.read()
    log_message(*dataset.notes, _format_row_counts(len(dataset.X), Counter(dataset.skipped_rows.values())))
    if isinstance(dataset.y, pd.Series) and dataset.y.nunique() <= len(dataset.y) / 2:
        counts = [f"{label} ({count:,})" for label, count in dataset.y.value_counts().sort_index().items()]
        remainder = f" and {len(counts) - _MAX_LISTED_CLASSES:,} more" * (len(counts) > _MAX_LISTED_CLASSES)
        log_message(f"Classes: {', '.join(counts[:_MAX_LISTED_CLASSES])}{remainder}")
    return dataset


def stream_dataset(source: "Source") -> Iterator["Dataset"]:
    """Yield the rows of `source` in chunks of bounded size. Log the reader's notes and any skipped rows."""
    used_count, skipped_counts = 0, Counter[str]()
    for chunk in source.read_chunks():
        log_message(*chunk.notes)
        used_count += len(chunk.X)
        skipped_counts.update(chunk.skipped_rows.values())
        if len(chunk.X) or not source.labelled:  # predictions also have a line for each skipped row
            yield chunk
    if skipped_counts:
        log_message(_format_row_counts(used_count, skipped_counts))


def _format_row_counts(used_count: int, skipped_counts: Counter[str]) -> str:
    skipped_count = skipped_counts.total()
    reasons = ", ".join(f"{reason}: {count:,}" for reason, count in skipped_counts.items())
    counts = f"Read {used_count + skipped_count:,} rows: {used_count:,} used, {skipped_count:,} skipped"
    return f"{counts} ({reasons})" if reasons else counts
