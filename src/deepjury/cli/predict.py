"""`deepjury predict`: write a saved model's predictions as CSV."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from deepjury.cli import options
from deepjury.cli.console import check_output, open_output
from deepjury.cli.datasets import create_model_source, stream_dataset
from deepjury.cli.models import apply_threshold, load_estimator
from deepjury.io.options import ReadOptions

if TYPE_CHECKING:
    from deepjury.estimators.classifier import JuryClassifier
    from deepjury.io.dataset import Dataset


@options.with_read_options
def write_predictions(
    read_options: ReadOptions,
    model: options.Model,
    data: options.Data,
    output: options.Output = None,
    id_column: options.IdColumn = None,
    proba: Annotated[bool, Option("--proba", help="Add a column of probabilities for each class.")] = False,
    min_confidence: Annotated[
        float, Option(metavar="P", min=0, max=1, help="Leave the prediction empty below this confidence.")
    ] = 0.0,
    threshold: options.Threshold = None,
    positive_class: options.PositiveClass = None,
    voting: options.Voting = None,
    decoding: options.Decoding = None,
    device: options.Device = "auto",
) -> None:
    """Write a CSV line for each row: the prediction, its confidence, and the members' disagreement."""
    check_output(output, ".csv", model, data)
    estimator = load_estimator(model, voting=voting, decoding=decoding, device=device)
    apply_threshold(estimator, threshold, positive_class)
    source = create_model_source(estimator, data, read_options, labelled=False, id_column=id_column)
    with open_output(output) as file:
        file.writelines(_format_predictions(estimator, stream_dataset(source), proba, min_confidence))


def _format_predictions(
    estimator: "JuryClassifier", chunks: Iterable["Dataset"], proba: bool, min_confidence: float
) -> Iterator[str]:
    """Yield CSV text with a line for each row of the file. The line of a skipped row is empty."""
    from deepjury.io.cells import TEXT_DTYPE
    from deepjury.io.dataset import BLANK_LINE
    from deepjury.io.spreadsheets import to_csv

    table, pending_rows = None, dict[int, str]()
    for chunk in chunks:
        pending_rows |= chunk.skipped_rows
        if not len(chunk.X):
            continue
        is_first_chunk, table = table is None, estimator.verdicts(chunk.X, proba=proba)
        table["prediction"] = table["prediction"].astype(TEXT_DTYPE).where(table["confidence"] >= min_confidence)
        table = table.round(6).set_axis(chunk.row_numbers)
        if chunk.ids is not None:
            table.insert(0, chunk.ids.name, chunk.ids.set_axis(table.index).convert_dtypes(), allow_duplicates=True)
        last_row = table.index[-1]
        skipped_rows = {row: pending_rows.pop(row) for row in list(pending_rows) if row < last_row}
        blank_lines = [row for row, reason in skipped_rows.items() if reason == BLANK_LINE]
        if skipped_rows:
            table = table.reindex(table.index.union(list(skipped_rows)))
        yield to_csv(table, is_first_chunk, blank_lines)
    if table is not None:  # after the last prediction, blank lines are left out
        yield to_csv(table.reindex([row for row, reason in pending_rows.items() if reason != BLANK_LINE]), False)
