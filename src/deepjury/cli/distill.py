"""`deepjury distill`: train one network to imitate an ensemble."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from deepjury.cli import options
from deepjury.cli.console import check_output, log_message
from deepjury.cli.datasets import create_model_source, read_dataset
from deepjury.cli.models import load_estimator
from deepjury.cli.parameters import parse_value
from deepjury.io.options import ReadOptions


@options.with_read_options
def distill_model(
    read_options: ReadOptions,
    model: options.Model,
    data: options.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to save the network.")],
    test: Annotated[
        str | None, Option(metavar="DATA", help="Labelled rows to compare on; by default a named set's own.")
    ] = None,
    hidden_layer_sizes: Annotated[str | None, Option(metavar="N,N,...", help="By default a member's.")] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="By default three times a member's.")] = None,
    target: options.Target = None,
    device: options.Device = "auto",
) -> None:
    """Train one network on the ensemble's predictions for DATA, which needs no labels."""
    check_output(output, ".jury", model, data, test)
    from deepjury.evaluation.scores import evaluate
    from deepjury.io.named_datasets import NAMES

    teacher = load_estimator(model, device=device, verbose=True)
    source = create_model_source(teacher, data, read_options, part="train", target=target)
    dataset, test_set = read_dataset(replace(source, labelled=False)), None
    if test or data in NAMES:  # scored first, so that an invalid file fails before the training
        test_set = replace(source, location=test or data, part="test").read()
        errors = {"Jury": evaluate(teacher, [test_set]).error}
        member_errors = teacher.diversity(test_set.X, test_set.y).member_errors
        errors["One member, on average"] = sum(member_errors) / len(member_errors)
    layer_sizes = hidden_layer_sizes and parse_value(hidden_layer_sizes)
    student = teacher.distill(dataset.X, hidden_layer_sizes=layer_sizes, epochs=epochs)
    student.save(output)
    log_message(f"Saved {output}")
    if test_set is None:
        log_message("To compare its error with the ensemble's, pass --test with rows that neither trained on")
        return
    result = evaluate(student, [test_set])
    print(f"Error on {result.n:,} test rows")
    for name, error in (errors | {"Distilled network": result.error}).items():
        print(f"  {name:<24}{error:>7.2%}")
