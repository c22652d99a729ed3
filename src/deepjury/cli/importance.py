"""`deepjury importance`: rank a saved model's input columns."""

from typing import Annotated

from typer import Option

from deepjury.cli import options
from deepjury.cli.console import check_output, open_output
from deepjury.cli.datasets import create_model_source, read_dataset
from deepjury.cli.models import load_estimator
from deepjury.io.options import ReadOptions


@options.with_read_options
def write_importance(
    read_options: ReadOptions,
    model: options.Model,
    data: options.Data,
    output: options.Output = None,
    target: options.Target = None,
    max_rows: Annotated[
        int | None, Option(metavar="N", min=2, help="Use a sample of this many rows; by default up to 5,000.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, help="The random seed.")] = 0,
    device: options.Device = "auto",
) -> None:
    """Write a CSV line for each input column: the increase in log loss when it is shuffled, with a 95% interval."""
    check_output(output, ".csv", model, data)
    from deepjury.io.spreadsheets import to_csv

    estimator = load_estimator(model, device=device)
    dataset = read_dataset(create_model_source(estimator, data, read_options, target=target))
    importance = estimator.compute_feature_importance(dataset.X, dataset.y, max_rows=max_rows, random_state=seed)
    with open_output(output) as file:
        file.write(to_csv(importance.round(6).reset_index()))
