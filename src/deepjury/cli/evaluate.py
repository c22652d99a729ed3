"""`deepjury evaluate`: score a saved model on labelled rows."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from deepjury.cli import options
from deepjury.cli.console import check_output, log_message, open_output
from deepjury.cli.datasets import create_model_source, read_dataset, stream_dataset
from deepjury.cli.models import apply_threshold, load_estimator
from deepjury.io.options import ReadOptions


@options.with_read_options
def evaluate_model(
    read_options: ReadOptions,
    model: options.Model,
    data: options.Data,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a page of plots.")] = None,
    target: options.Target = None,
    threshold: options.Threshold = None,
    positive_class: options.PositiveClass = None,
    voting: options.Voting = None,
    decoding: options.Decoding = None,
    device: options.Device = "auto",
) -> None:
    """Score a model on labelled rows. Of a named set, it takes the test part."""
    check_output(report, ".html", model, data)
    from deepjury.evaluation.predictions import collect_predictions
    from deepjury.evaluation.scores import score_predictions

    estimator = load_estimator(model, voting=voting, decoding=decoding, device=device)
    apply_threshold(estimator, threshold, positive_class)
    source = create_model_source(estimator, data, read_options, target=target)
    dataset = read_dataset(source) if report else None
    predictions = collect_predictions(estimator, [dataset] if dataset else stream_dataset(source))
    evaluation = score_predictions(predictions)
    if dataset:
        from deepjury.reports.model_page import render_model_page

        with open_output(report) as file:
            file.write(render_model_page(estimator, dataset, predictions, evaluation, f"{model.name} on {data}"))
    if evaluation.unlabelled:
        log_message(f"{evaluation.unlabelled:,} rows have no label, and are not scored")
    if evaluation.unknown_labels:
        log_message(
            f"{evaluation.unknown_labels:,} rows have a label that the model does not know, and count as errors"
        )
    if as_json:
        print(json.dumps(asdict(evaluation), allow_nan=False))
        return
    print(*evaluation.describe(), f"\nScores per class{evaluation.select_listed_classes()[1]}", sep="\n")
    print(evaluation.format_class_table().to_string(index=False))
