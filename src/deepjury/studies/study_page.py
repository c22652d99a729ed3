"""The HTML report of a study."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from deepjury.reports.page import Page, add_legend, format_label
from deepjury.studies.formatting import format_published_grids

if TYPE_CHECKING:
    from deepjury.studies.results import StudyResult

MAX_LEGEND_LENGTH = 40
#: For each score: its name, the label of its axis, the factor of its values there, and their format.
_SCORE_AXES = {"error": ("Error", "Test error, %", 100, ".2f"), "log_loss": ("Log loss", "Test log loss", 1, ".3f")}


def render_study_page(result: "StudyResult", command: str | None) -> str:
    page = Page(result.title, result.verdict, result.method, {"Designs": result.table()})
    page.tables |= format_published_grids(result)
    arguments = ", ".join(f"{name}={value!r}" for name, value in result.winner.parameters.items())
    page.command = command or f"JuryClassifier({arguments}).fit(X, y)"
    colours = ["black", *(f"C{index}" for index in range(len(result.findings) - 1))]
    _add_size_plot(page, result, colours)
    _add_cost_plot(page, result, colours)
    for design_name in dict.fromkeys(cell.design for cell in result.cells):
        _add_bootstrap_plot(page, result, design_name)
        _add_switch_rate_plot(page, result, design_name)
    return page.render_html()


def _add_size_plot(page: Page, result: "StudyResult", colours: list[str]) -> None:
    score_title, axis_label, factor, _ = _SCORE_AXES[result.score]
    with page.add_plot(f"{score_title} against members", "Members", axis_label) as axes:
        lines, ticks = [], {1}
        for finding, colour in zip(result.findings[1:], colours[1:], strict=True):
            if finding.role == "default":
                lines.append(axes.axhline(factor * finding.test_score, color=colour, linestyle="--"))
                continue
            cells = [cell for cell in result.cells if (cell.design, cell.setting) == (finding.design, finding.setting)]
            sizes = [cell.members for cell in cells]
            lines += axes.plot(sizes, [factor * cell.test_score for cell in cells], "o-", color=colour, markersize=4)
            ticks.update(sizes)
        axes.set_xscale("log")
        axes.set_xticks(sorted(ticks), map(str, sorted(ticks)))
        axes.minorticks_off()
        add_legend(axes, lines, [format_label(finding.design, MAX_LEGEND_LENGTH) for finding in result.findings[1:]])


def _add_cost_plot(page: Page, result: "StudyResult", colours: list[str]) -> None:
    score_title, axis_label, factor, _ = _SCORE_AXES[result.score]
    with page.add_plot(f"{score_title} against cost, with 95% intervals", "Seconds of training", axis_label) as axes:
        markers = []
        for finding, colour in zip(result.findings, colours, strict=True):
            offsets = factor * np.abs(np.subtract(finding.log_loss_interval or finding.interval, finding.test_score))
            markers.append(
                axes.errorbar(
                    finding.seconds,
                    factor * finding.test_score,
                    offsets[:, None],
                    fmt="o",
                    color=colour,
                    elinewidth=0.7,
                )
            )
        axes.set_xlim(left=0)
        add_legend(axes, markers, [format_label(finding.design, MAX_LEGEND_LENGTH) for finding in result.findings])


def _add_bootstrap_plot(page: Page, result: "StudyResult", design_name: str) -> None:
    if (grid := _pivot_scores(result, design_name, "bootstrap")) is None:
        return
    _, axis_label, _, format_spec = _SCORE_AXES[result.score]
    with page.add_plot(f"{design_name}: {axis_label.lower()}", "Bootstrap size B, % of rows", "Members N") as axes:
        axes.imshow(grid, cmap="Blues", aspect="auto", alpha=0.6)
        axes.set_xticks(range(grid.shape[1]), [f"{100 * fraction:g}" for fraction in grid.columns])
        axes.set_yticks(range(len(grid)), grid.index)
        for (row, column), score in np.ndenumerate(grid):
            axes.text(column, row, format(score, format_spec), ha="center", va="center")


def _add_switch_rate_plot(page: Page, result: "StudyResult", design_name: str) -> None:
    if (grid := _pivot_scores(result, design_name, "switch_rate")) is None:
        return
    score_title, axis_label, _, _ = _SCORE_AXES[result.score]
    with page.add_plot(f"{design_name}: {score_title.lower()} against rate", "Switching rate, %", axis_label) as axes:
        lines = axes.plot(100 * grid.columns, grid.to_numpy().T, "o-", markersize=4)
        axes.set_xticks(100 * grid.columns)
        add_legend(axes, lines, [f"N = {size}" for size in grid.index])


def _pivot_scores(result: "StudyResult", design_name: str, parameter_name: str) -> pd.DataFrame | None:
    """Return test scores by size and by the values of `parameter_name`, if that is the design's only grid."""
    factor = _SCORE_AXES[result.score][2]
    rows = [
        (cell.members, cell.setting[parameter_name] or 0, factor * cell.test_score)
        for cell in result.cells
        if cell.design == design_name and list(cell.setting) == [parameter_name]
    ]
    return pd.DataFrame(rows).pivot_table(index=0, columns=1, values=2) if rows else None
