"""Write the tables and the plot of docs/claims.md from the studies in `results`: python benchmarks/claims/render.py

Each file in `results` is the `study.json` of the TOML file of that name, without its timings. A table replaces the
text between the comments `<!-- NAME -->` and `<!-- end -->`.
"""

import json
import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from deepjury.studies.protocol import load_paper_protocol

RESULTS_DIRECTORY, DOCS_DIRECTORY = Path(__file__).parent / "results", Path(__file__).parents[2] / "docs"
DATA_NAMES = {"mnist": "MNIST", "mnist-basic": "MNIST-BASIC", "rectangles": "RECTANGLES"}
BAGGED_OVO = "one-vs-one with bagging"
MAX_FITTED_SIZE = 10


def read_study(name: str) -> dict:
    return json.loads((RESULTS_DIRECTORY / f"{name}.json").read_text(encoding="utf-8"))


def get_size_curve(study: dict, design: str) -> pd.Series:
    """Return the test errors in %, indexed by the number of members."""
    return pd.Series({cell["members"]: 100 * cell["test"] for cell in study["cells"] if cell["design"] == design})


def extrapolate_errors(curve: pd.Series, sizes: np.ndarray) -> np.ndarray:
    """Fit a + b / N to the smallest ensembles. The error of a vote of N exchangeable members converges at that rate."""
    fitted = curve[curve.index <= MAX_FITTED_SIZE]
    return np.polyval(np.polyfit(1 / fitted.index, fitted, 1), 1 / sizes)


def format_percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{100 * fraction:.2f}"


def format_error(finding: dict) -> str:
    return "{} ({}–{})".format(*map(format_percent, (finding["error"], *finding["interval"])))


def format_p_value(p_value: float | None) -> str:
    return "" if p_value is None else "< 0.001" if p_value < 0.001 else f"{p_value:.2g}"


def format_table(rows: list[dict[str, str]]) -> str:
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def build_rows_2015() -> list[dict[str, str]]:
    study, rows = read_study("2015"), []
    for finding in study["findings"]:
        curve = get_size_curve(study, finding["design"])
        rows.append(
            {
                "Design": finding["design"],
                "N": str(finding["members"]),
                "Error": format_error(finding),
                "Seed SD": format_percent(finding["error_seed_sd"]),
                "p": format_p_value(finding["p_single"]),
                "One member": format_percent(finding["diversity"].get("member_error")),
                "Extrapolated": f"{extrapolate_errors(curve, np.array(100)):.2f}" if len(curve) > 1 else "",
                "Published": format_percent(finding["published"]),
            }
        )
    return rows


def build_rows_2018() -> list[dict[str, str]]:
    findings = {title: read_study(f"2018-{name}")["findings"] for name, title in DATA_NAMES.items()}
    return [
        {"Design": finding["design"], "N": str(finding["members"])}
        | {title: format_error(column[index]) for title, column in findings.items()}
        for index, finding in enumerate(findings["MNIST"])
    ]


def plot_size_curves() -> plt.Figure:
    figure, panels = plt.subplots(1, 2, figsize=(8, 3))
    paper, sizes = load_paper_protocol("2015", "full"), np.geomspace(1, 100)
    for axes, name, title in zip(panels, ("2015", "large-ensembles"), ("Full size", "Small members"), strict=True):
        curve = get_size_curve(read_study(name), BAGGED_OVO)
        axes.plot(curve, "o", color="C0", label="measured")
        axes.plot(sizes, extrapolate_errors(curve, sizes), "--", color="C0", label=f"fit to N ≤ {MAX_FITTED_SIZE}")
        axes.set(title=title, xscale="log", xlabel="Members, N", ylabel="Test error, %", ylim=(0, 1.1 * curve.max()))
        axes.set_xticks(ticks := (1, 3, 10, *paper.sizes), map(str, ticks))
        axes.minorticks_off()
    [design] = (design for design in paper.design if design.name == BAGGED_OVO)
    column = design.grid["bootstrap"].index(1.0)
    panels[0].plot(paper.sizes, np.array(design.published_cells["test"])[:, column], "D-C3", label="published")
    panels[0].legend(loc="lower left")
    return figure


if __name__ == "__main__":
    page_path = DOCS_DIRECTORY / "claims.md"
    tables = {"2015": format_table(build_rows_2015()), "2018": format_table(build_rows_2018())}
    page = re.sub(
        r"<!-- (\d+) -->.*?<!-- end -->",
        lambda match: f"<!-- {match[1]} -->\n{tables[match[1]]}\n<!-- end -->",
        page_path.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )
    page_path.write_text(page, encoding="utf-8")
    plt.rcParams |= {"font.size": 9, "figure.constrained_layout.use": True, "legend.frameon": False}
    plt.rcParams |= {"axes.spines.top": False, "axes.spines.right": False}
    plot_size_curves().savefig(DOCS_DIRECTORY / "figures" / "sizes-2015.png", dpi=110)
