"""`deepjury study`: compare ensemble designs on one data set."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from deepjury.cli import options
from deepjury.cli.console import check_output, log_message
from deepjury.cli.datasets import create_training_source, read_dataset
from deepjury.cli.models import connect_cluster, create_estimator
from deepjury.cli.parameters import format_estimator_params, with_estimator_params
from deepjury.io.options import ColumnRoles, ReadOptions

if TYPE_CHECKING:
    from deepjury.io.sources import Source
    from deepjury.studies.protocol import Protocol


@with_estimator_params
@options.with_read_options
@options.with_column_roles
def compare_designs(
    estimator_params: dict[str, Any],
    roles: ColumnRoles,
    read_options: ReadOptions,
    data: options.Data,
    output: options.OutputDirectory = None,
    designs: Annotated[Path | None, Option(metavar="FILE.toml", help="The designs and grids to compare.")] = None,
    cluster: options.Cluster = None,
) -> None:
    """Find out whether diversity helps on DATA, which kind, and at what cost. --n-members sizes the pools."""
    from deepjury.studies.protocol import read_protocol

    source = create_training_source(create_estimator(estimator_params), data, roles, read_options)
    protocol = read_protocol(designs) if designs else None
    with connect_cluster(cluster):
        run_and_report_study(source, protocol, estimator_params, output or Path("study"))


def run_and_report_study(
    source: "Source", protocol: "Protocol | None", estimator_params: dict[str, Any], output_directory: Path
) -> None:
    from deepjury.io.named_datasets import NAMES
    from deepjury.splitting import TimeOrderedSplit
    from deepjury.studies.formatting import format_published_grids
    from deepjury.studies.run import study
    from deepjury.studies.splits import DEFAULT_FOLD_COUNT

    train_set = read_dataset(source)
    if train_set.times is not None:
        fold_count = estimator_params.get("cv", DEFAULT_FOLD_COUNT)
        estimator_params = estimator_params | {"cv": TimeOrderedSplit(train_set.times, fold_count)}
    test_arguments: dict[str, Any] = {}
    if source.location in NAMES:
        test_set = replace(source, part="test").read()
        test_arguments = {"X_test": test_set.X, "y_test": test_set.y}
    output_directory.mkdir(parents=True, exist_ok=True)
    for suffix in (".json", ".csv", ".html"):
        check_output(output_directory / f"study{suffix}", suffix, source.location)
    try:
        result = study(
            train_set.X,
            train_set.y,
            groups=train_set.groups,
            **test_arguments,
            designs=protocol,
            output_directory=output_directory,
            data_name=source.location,
            verbose=True,
            **estimator_params,
        )
    except KeyboardInterrupt:
        log_message(f"Stopped. Finished pools are kept in {output_directory}; run the same command to resume.")
        raise
    if source.location in NAMES:  # a substitute for the original files must be named beside every result
        result = replace(result, method=" ".join([result.method, *(f"{note}." for note in train_set.notes)]))

    fit_command = ["deepjury", "fit", source.location, "-o", "model.jury"]
    fit_command += options.format_table_options(source.roles, source.options)
    fit_command += format_estimator_params(result.winner.parameters)
    result.write(output_directory, shlex.join(fit_command))
    print(result.title, result.table().to_string(index=False), sep="\n\n")
    for caption, grid in format_published_grids(result).items():
        print(f"\n{caption}", grid.to_string(index=False), sep="\n")
    print(f"\n{result.method}\n\n{result.verdict}")
    log_message(f"Wrote study.html, study.json and study.csv to {output_directory}")
