"""`deepjury export`: write a saved model as ONNX."""

from pathlib import Path
from typing import Annotated

from typer import Option

from deepjury.cli import options
from deepjury.cli.console import check_output, log_message
from deepjury.cli.models import load_estimator


def export_model(
    model: options.Model,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.onnx", help="Where to write.")],
    voting: options.Voting = None,
    decoding: options.Decoding = None,
) -> None:
    """Write a model as ONNX, including its preprocessing and its voting."""
    check_output(output, ".onnx", model)
    load_estimator(model, voting=voting, decoding=decoding).export(output)
    log_message(f"Wrote {output}")
