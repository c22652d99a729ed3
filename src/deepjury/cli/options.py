"""Arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from deepjury.io.options import ColumnRoles, ReadOptions

Command = Callable[..., None]

Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A table (CSV, TSV, xlsx, Parquet), a directory or ZIP archive of images, an .npz, IDX or .amat "
        "file, or a named set: digits, mnist, mnist-basic, fashion-mnist, rectangles.",
    ),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A file written by `deepjury fit`.")]
Output = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write here, not to standard output.")]
OutputDirectory = Annotated[
    Path | None, Option("--output", "-o", metavar="DIRECTORY", help="For the reports, and for finished pools.")
]
Target = Annotated[str | None, Option(metavar="COLUMN", help="The column of labels.")]
IdColumn = Annotated[str | None, Option(metavar="COLUMN", help="A column to copy to the output.")]
Voting = Annotated[str | None, Option(metavar="KIND", help="soft or hard; by default as at fitting.")]
Decoding = Annotated[str | None, Option(metavar="KIND", help="loss or vote; by default as at fitting.")]
Threshold = Annotated[
    float | None, Option(metavar="P", min=0, max=1, help="Predict the positive class from this probability.")
]
PositiveClass = Annotated[
    str | None, Option(metavar="LABEL", help="The class of --threshold; by default as at fitting.")
]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda or cuda:N.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Train on the Dask cluster of this scheduler.")]


def make_option_group(
    argument_name: str, build_value: Callable[..., Any], annotations: Mapping[str, Any]
) -> Callable[[Command], Command]:
    """Return a decorator that adds the options in `annotations` to a command.

    The command receives `build_value(**options)` as its single argument `argument_name`.
    """

    def add_options(command: Command) -> Command:
        @functools.wraps(command)
        def run_command(**arguments: Any) -> None:
            value = build_value(**{name: arguments.pop(name) for name in annotations})
            command(**{argument_name: value}, **arguments)

        parameters = [p for p in inspect.signature(command).parameters.values() if p.name != argument_name]
        parameters += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in annotations.items()
        ]
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run_command

    return add_options


def _build_column_roles(**options: Any) -> ColumnRoles:
    lists = {"categorical": "categorical", "ignored": "ignore", "text": "text", "images": "image_column"}
    roles: dict[str, Any] = {role: tuple(options.pop(option) or ()) for role, option in lists.items()}
    return ColumnRoles(**roles, **options)


with_column_roles = make_option_group(
    "roles",
    _build_column_roles,
    {
        "target": Target,
        "categorical": Annotated[
            list[str] | None, Option(metavar="COLUMN", help="Read as categories. May be repeated.")
        ],
        "ignore": Annotated[
            list[str] | None, Option(metavar="COLUMN", help="Exclude from the features. May be repeated.")
        ],
        "text": Annotated[list[str] | None, Option(metavar="COLUMN", help="Read as free text. May be repeated.")],
        "image_column": Annotated[
            list[str] | None,
            Option(metavar="COLUMN", help="Paths of images, relative to the table's file. May be repeated."),
        ],
        "group_column": Annotated[
            str | None, Option(metavar="COLUMN", help="Rows with the same value stay in one fold. Not a feature.")
        ],
        "time_column": Annotated[
            str | None, Option(metavar="COLUMN", help="Dates or numbers; validation rows are later than training rows.")
        ],
    },
)
with_read_options = make_option_group(
    "read_options",
    ReadOptions,
    {
        "decimal": Annotated[str | None, Option(metavar=".|,", help="The decimal mark, where a file is ambiguous.")],
        "encoding": Annotated[
            str | None, Option(metavar="NAME", help="Of a text file, such as cp1252; UTF-8 by default.")
        ],
        "sheet": Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")],
        "date_format": Annotated[str | None, Option(metavar="FORMAT", help="Of ambiguous dates, such as %d/%m/%Y.")],
    },
)


def format_table_options(roles: ColumnRoles, read_options: ReadOptions) -> list[str]:
    """Return the command-line arguments of `fit` that reproduce `roles` and `read_options`."""
    values = [
        ("target", roles.target),
        *vars(read_options).items(),
        *(("categorical", name) for name in roles.categorical),
        *(("ignore", name) for name in roles.ignored),
        *(("text", name) for name in roles.text),
        *(("image_column", name) for name in roles.images),
        ("group_column", roles.group_column),
        ("time_column", roles.time_column),
    ]
    return [token for name, value in values if value for token in (f"--{name.replace('_', '-')}", value)]
