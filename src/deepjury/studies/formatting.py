"""The verdict and the tables of a study, as text."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from deepjury.studies.results import Finding, StudyResult

SIGNIFICANCE_LEVEL = 0.05


def format_setting(setting: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in setting.items())


def format_verdict(result: "StudyResult") -> str:
    """Say whether diversity helps and, if there is such a row, how the default ensemble compares."""
    single, *others = result.findings
    reseeding = next((finding for finding in others if finding.role == "reseeding"), None)
    sentences = [_compare_designs(single, reseeding, [finding for finding in others if finding.role != "default"])]
    if (default := result.findings[-1]).role == "default":
        reference, p_value = (reseeding, default.p_reseeding) if reseeding else (single, default.p_single)
        relation = "better than" if default.test_score < reference.test_score else "worse than"
        sentences.append(
            f"The default ensemble gives {_format_score(default)}, "
            f"{relation if _is_significant(p_value) else 'not significantly different from'} "
            f"{reseeding.design if reseeding else 'a single network'}."
        )
    return " ".join(sentences)


def _compare_designs(single: "Finding", reseeding: "Finding | None", designs: list["Finding"]) -> str:
    def select_best(p_field: str, reference: "Finding") -> "Finding | None":
        improved_findings = [
            f for f in designs if _is_significant(getattr(f, p_field)) and f.test_score < reference.test_score
        ]
        return min(improved_findings, key=lambda finding: finding.validation_score, default=None)

    if reseeding and (best := select_best("p_reseeding", reseeding)):
        return (
            f"Diversity helps: {best.design} gives {_format_score(best)}, against {_format_value(reseeding)} "
            f"for {reseeding.design} and {_format_value(single)} for a single network."
        )
    if best := select_best("p_single", single):
        text = f"{_format_score(best)} with {best.design} beats a single network's {_format_value(single)}"
        if reseeding and len(designs) > 1:
            return f"{text}, but no kind of diversity beats {reseeding.design}."
        return f"{text}."
    if worse_names := [finding.design for finding in designs if _is_significant(finding.p_single)]:
        return f"No design beats a single network's {_format_score(single)}; worse are: {', '.join(worse_names)}."
    return f"Nothing differs: every design is within chance of a single network's {_format_score(single)}."


def format_findings_table(result: "StudyResult") -> pd.DataFrame:
    """The interval, the spread over seeds and the p-values are those of the study's score."""
    rows = []
    for finding in result.findings:
        row = {
            "Design": f"{finding.design} ({format_setting(finding.setting)})" if finding.setting else finding.design,
            "N": str(finding.members),
            "Error %": _format_percent(finding.error),
        }
        if finding.log_loss_interval is None:
            row["95% interval"] = "–".join(map(_format_percent, finding.interval))
            row["Seed SD"] = _format_percent(finding.error_seed_sd)
        else:
            row["Log loss"] = _format_number(finding.log_loss)
            row["95% interval"] = "–".join(map(_format_number, finding.log_loss_interval))
            row["Seed SD"] = _format_number(finding.log_loss_seed_sd)
        row |= {
            "Published": _format_percent(finding.published),
            "Omniscient": _format_percent(finding.omniscient) if result.published_cells else "",
            "p single": _format_p_value(finding.p_single),
            "p reseeding": _format_p_value(finding.p_reseeding),
            "Disagree %": _format_percent(finding.diversity.get("disagreement")),
            "Q": _format_number(finding.diversity.get("q_statistic"), 2),
            "Double fault %": _format_percent(finding.diversity.get("double_fault")),
            "Seconds": f"{finding.seconds:.1f}",
        }
        rows.append(row)
    table = pd.DataFrame(rows)
    return table.loc[:, (table != "").any()]


def format_published_grids(result: "StudyResult") -> dict[str, pd.DataFrame]:
    """Return, by caption, a table of size by setting for each published one, with our errors beside its own."""
    grids = {}
    for design_name, parts in result.published_cells.items():
        cells = pd.DataFrame(
            vars(cell) | {"setting": format_setting(cell.setting)}
            for cell in result.cells
            if cell.design == design_name and cell.members > 1
        )
        if cells.empty:
            continue
        for part, published in parts.items():
            grid = cells.pivot(index="members", columns="setting", values=part).map(_format_percent)
            if grid.shape == pd.DataFrame(published).shape:
                grid += pd.DataFrame(published, grid.index, grid.columns).map(" ({:.2f})".format)
            caption = f"{design_name}: {part} error in %, ours (published)"
            grids[caption] = grid.rename_axis(index="N", columns=None).reset_index()
    return grids


def _is_significant(p_value: float | None) -> bool:
    return p_value is not None and p_value < SIGNIFICANCE_LEVEL


def _format_score(finding: "Finding") -> str:
    return f"{_format_value(finding)} {'error' if finding.log_loss is None else 'log loss'}"


def _format_value(finding: "Finding") -> str:
    return f"{finding.error:.2%}" if finding.log_loss is None else _format_number(finding.log_loss)


def _format_number(value: float | None, digit_count: int = 4) -> str:
    return "" if pd.isna(value) else f"{value:.{digit_count}f}"


def _format_percent(fraction: float | None) -> str:
    return "" if fraction is None else _format_number(100 * fraction, 2)


def _format_p_value(p_value: float | None) -> str:
    return "<0.001" if p_value is not None and p_value < 0.001 else _format_number(p_value, 3)
