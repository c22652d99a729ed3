"""`deepjury suspects`: rank the training rows whose labels are likely to be wrong."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from deepjury.cli import options
from deepjury.cli.console import check_output, log_message, open_output
from deepjury.cli.datasets import create_training_source, read_dataset
from deepjury.cli.models import create_estimator, train_estimator
from deepjury.cli.parameters import with_estimator_params
from deepjury.io.options import ColumnRoles, ReadOptions

if TYPE_CHECKING:
    from deepjury.estimators.classifier import JuryClassifier

_DEFAULT_FOLD_COUNT = 5


@with_estimator_params
@options.with_read_options
@options.with_column_roles
def rank_suspects(
    estimator_params: dict[str, Any],
    roles: ColumnRoles,
    read_options: ReadOptions,
    data: options.Data,
    output: options.Output = None,
    top: Annotated[int | None, Option(metavar="N", min=1, help="List only the N most doubtful rows.")] = None,
    id_column: options.IdColumn = None,
) -> None:
    """Rank the training rows by how likely their label is wrong. Rows count from 1, below the header."""
    check_output(output, ".csv", data)
    from deepjury.config.defaults import has_network_parameters
    from deepjury.io.spreadsheets import to_csv

    estimator = create_estimator(estimator_params)
    if has_network_parameters(estimator.get_params(deep=False)) and estimator.bootstrap is None:
        _cover_all_folds(estimator)
    elif estimator.cv is None and estimator.bootstrap is None:  # the defaults for pixels validate on only some folds
        estimator.set_params(cv=_DEFAULT_FOLD_COUNT)
    roles = replace(roles, id_column=id_column)
    dataset = read_dataset(create_training_source(estimator, data, roles, read_options))
    train_estimator(estimator, dataset)
    table = estimator.suspects()
    log_message(f"Ranked {len(table):,} of {len(dataset.X):,} rows: those with a label and an out-of-fold prediction")
    table = table.iloc[:top].round({"doubt": 4})
    if dataset.ids is not None:
        table.insert(0, dataset.ids.name, dataset.ids.to_numpy()[table.index], allow_duplicates=True)
    table.insert(0, "row", dataset.row_numbers[table.index], allow_duplicates=True)
    with open_output(output) as file:
        file.write(to_csv(table))


def _cover_all_folds(estimator: "JuryClassifier") -> None:
    """Size one network group so that member 0 trains on every row, and another member omits each fold."""
    fold_count = estimator.cv or _DEFAULT_FOLD_COUNT
    member_count = estimator.n_members if isinstance(estimator.n_members, int) else fold_count + 1
    if member_count < (min_count := (estimator.cv or 2) + 1):
        raise ValueError(
            f"suspects needs at least {min_count} members, so that every row is out of fold; got {member_count}"
        )
    estimator.set_params(n_members=member_count, cv=estimator.cv or member_count - 1)
    if isinstance(estimator.recipe, dict):  # a preset's folds would contradict cv
        estimator.set_params(recipe={name: value for name, value in estimator.recipe.items() if name != "folds"})
