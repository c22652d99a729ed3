"""The `deepjury` command, and its error handling."""

import atexit
import gc
import sys
import warnings
from importlib.metadata import version
from typing import Annotated

import typer

from deepjury.cli import demo, distill, evaluate, export, fit, importance, predict, reproduce, study, suspects
from deepjury.cli.console import configure_streams, discard_output, log_message
from deepjury.cli.options import Command

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
_COMMANDS: dict[str, Command] = {
    "fit": fit.fit_model,
    "evaluate": evaluate.evaluate_model,
    "predict": predict.write_predictions,
    "importance": importance.write_importance,
    "suspects": suspects.rank_suspects,
    "distill": distill.distill_model,
    "export": export.export_model,
    "study": study.compare_designs,
    "reproduce": reproduce.reproduce_paper,
    "demo": demo.run_demo,
}
for command_name, command in _COMMANDS.items():
    app.command(command_name)(command)


def _show_version(requested: bool) -> None:
    if requested:
        print(f"deepjury {version('deepjury')}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Train many diverse deep classifiers as one computation, and let them vote."""


def main() -> None:
    """Run a command. Bad input ends in a short message and exit status 2."""
    # The libraries load about 300,000 long-lived objects. Garbage collection over them, repeatedly
    # during the imports and once at exit, would take a seventh of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    with configure_streams(), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: log_message(f"warning: {message}")
        try:
            app()
        except BrokenPipeError:  # as in `deepjury predict ... | head`
            discard_output(sys.stdout)
        except (ValueError, OSError, MemoryError) as error:
            log_message(f"error: {str(error) or 'out of memory'}")
            sys.exit(2)
