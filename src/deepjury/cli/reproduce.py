"""`deepjury reproduce`: run the experiments of a paper."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from deepjury.cli import options
from deepjury.cli.models import connect_cluster
from deepjury.cli.parameters import format_estimator_params, with_estimator_params
from deepjury.cli.study import run_and_report_study


@with_estimator_params
def reproduce_paper(
    estimator_params: dict[str, Any],
    name: Annotated[str, Argument(metavar="NAME", help="2015, 2018 or open-questions.")],
    scale: Annotated[str, Option(metavar="SCALE", help="quick, or full for the papers' size.")] = "quick",
    output: options.OutputDirectory = None,
    cluster: options.Cluster = None,
) -> None:
    """Run a paper's experiments, and print its results beside ours."""
    from deepjury.io.sources import Source
    from deepjury.studies.protocol import load_paper_protocol

    protocol = load_paper_protocol(name, scale)
    overrides = {key: value for key, value in estimator_params.items() if key not in ("device", "n_jobs")}
    if overrides:
        arguments = shlex.join(format_estimator_params(overrides))
        protocol = protocol.model_copy(update={"note": f"{protocol.note} Changed: {arguments}."})
    output_directory = output or Path(f"{name}-{scale}")
    with connect_cluster(cluster):
        for dataset_name in protocol.data:
            run_and_report_study(Source(dataset_name), protocol, estimator_params, output_directory / dataset_name)
