"""`deepjury fit`: train an ensemble and save it."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from deepjury.cli import options
from deepjury.cli.console import check_output, log_message
from deepjury.cli.datasets import create_model_source, create_training_source, read_dataset
from deepjury.cli.models import connect_cluster, create_estimator, load_estimator, train_estimator
from deepjury.cli.parameters import with_estimator_params
from deepjury.io.options import ColumnRoles, ReadOptions


@with_estimator_params
@options.with_read_options
@options.with_column_roles
def fit_model(
    estimator_params: dict[str, Any],
    roles: ColumnRoles,
    read_options: ReadOptions,
    data: options.Data,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    unlabeled: Annotated[str | None, Option(metavar="DATA", help="More rows, without labels, for denoising.")] = None,
    validation: Annotated[str | None, Option(metavar="DATA", help="Rows to validate on.")] = None,
    base_model: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="Add members to this model, up to --n-members.")
    ] = None,
    checkpoint_dir: Annotated[
        Path | None, Option(metavar="DIRECTORY", help="Keep MODEL.checkpoint here, not beside MODEL.")
    ] = None,
    checkpoint: Annotated[bool, Option(help="Save progress, so that the same command resumes.")] = True,
    cluster: options.Cluster = None,
) -> None:
    """Train an ensemble and save it."""
    check_output(output, ".jury", data, unlabeled, validation)
    from deepjury.execution.checkpoints import delete_checkpoints

    checkpoint_path = (checkpoint_dir or output.parent) / f"{output.name}.checkpoint" if checkpoint else None
    if base_model:
        if "n_members" not in estimator_params:
            raise ValueError("--from needs --n-members, the total number of members after training")
        estimator = load_estimator(base_model, device=estimator_params.get("device"))
        estimator.set_params(**{"time_limit": None, "warm_start": True, "verbose": True} | estimator_params)
        source = create_model_source(estimator, data, read_options, part="train", target=roles.target)
        source = replace(source, roles=replace(roles, target=source.roles.target, images=source.roles.images))
    else:
        estimator = create_estimator(estimator_params)
        source = create_training_source(estimator, data, roles, read_options)
    estimator.set_params(checkpoint_dir=checkpoint_path)
    dataset = read_dataset(source)
    matching_source = source.match_dataset(dataset)
    fit_params = {}
    if unlabeled:
        fit_params["X_unlabeled"] = read_dataset(replace(matching_source, location=unlabeled, labelled=False)).X
    if validation:
        validation_set = read_dataset(replace(matching_source, location=validation, part="test"))
        fit_params |= {"X_val": validation_set.X, "y_val": validation_set.y}
    try:
        with connect_cluster(cluster):
            train_estimator(estimator, dataset, **fit_params)
        estimator.save(output)
    except (KeyboardInterrupt, OSError):
        if checkpoint_path and checkpoint_path.is_dir():
            log_message(f"Stopped. Progress is kept in {checkpoint_path}; run the same command to resume.")
        raise
    if checkpoint_path:
        delete_checkpoints(checkpoint_path)
    log_message(f"Saved {output}")
