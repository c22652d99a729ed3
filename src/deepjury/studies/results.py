"""The results of a study. The field names are the keys of `study.json`."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from deepjury.config.schema import to_json
from deepjury.io.files import write_atomically
from deepjury.io.spreadsheets import to_csv
from deepjury.studies.formatting import format_findings_table, format_setting, format_verdict
from deepjury.studies.protocol import ScoreName

Role = Literal["single", "reseeding", "design", "default"]


@dataclass(frozen=True)
class Cell:
    """One design, with one setting, at one size. Scores are means over draws and splits."""

    design: str
    setting: dict[str, Any]
    members: int
    validation: float
    """The validation error."""
    test: float
    """The test error."""
    seconds: float
    validation_log_loss: float | None = None
    test_log_loss: float | None = None

    @property
    def test_score(self) -> float:
        return self.test if self.test_log_loss is None else self.test_log_loss


@dataclass(frozen=True)
class Finding:
    """One design, with the setting and size that the validation rows of each split selected.

    The log loss fields are None unless log loss is the study's score.
    """

    design: str
    role: Role
    setting: dict[str, Any]
    """With several splits, the best on their validation rows together."""
    members: int
    parameters: dict[str, Any]
    validation: float
    """The validation error."""
    error: float
    interval: tuple[float, float]
    error_seed_sd: float | None
    """The standard deviation of `error` over the members' seeds."""
    omniscient: float
    """The error of the setting and size that the test rows would select: a lower bound, not a result."""
    seconds: float
    diversity: dict[str, float]
    published: float | None
    p_single: float | None = None
    p_reseeding: float | None = None
    validation_log_loss: float | None = None
    log_loss: float | None = None
    log_loss_interval: tuple[float, float] | None = None
    log_loss_seed_sd: float | None = None

    @property
    def validation_score(self) -> float:
        return self.validation if self.validation_log_loss is None else self.validation_log_loss

    @property
    def test_score(self) -> float:
        return self.error if self.log_loss is None else self.log_loss


@dataclass(frozen=True)
class StudyResult:
    """`findings` start with the single network and, if the first design has ensembles, with reseeding."""

    title: str
    method: str
    score: ScoreName
    """What selects the settings and the winner, and what the p-values compare."""
    findings: list[Finding]
    cells: list[Cell]
    published_cells: dict[str, dict[str, list[list[float]]]]

    @property
    def winner(self) -> Finding:
        """The finding with the lowest validation score."""
        return min(self.findings, key=lambda finding: finding.validation_score)

    @property
    def verdict(self) -> str:
        """The conclusion, in one or two sentences."""
        return format_verdict(self)

    def table(self) -> pd.DataFrame:
        """Return the findings as formatted text."""
        return format_findings_table(self)

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each finding, with errors as fractions."""
        rows = []
        for finding in self.findings:
            row = {name: value for name, value in vars(finding).items() if name != "parameters"}
            row["setting"] = format_setting(finding.setting)
            row["low"], row["high"] = row.pop("interval")
            row["log_loss_low"], row["log_loss_high"] = row.pop("log_loss_interval") or (None, None)
            diversity = row.pop("diversity")
            rows.append(row | diversity)
        return pd.DataFrame(rows)

    def write(self, output_directory: str | os.PathLike[str], command: str | None = None) -> None:
        """Write `study.json`, `study.csv` and `study.html`, which shows `command` as the way to train the winner."""
        from deepjury.studies.study_page import render_study_page  # Matplotlib is slow to import

        content = to_json({"verdict": self.verdict, "winner": self.winner.design} | asdict(self))
        strict_content = json.loads(json.dumps(content), parse_constant=lambda _: None)  # JSON has no NaN
        texts = {
            "json": json.dumps(strict_content, indent=1),
            "csv": to_csv(self.to_frame()),
            "html": render_study_page(self, command),
        }
        Path(output_directory).mkdir(parents=True, exist_ok=True)
        for suffix, text in texts.items():
            with write_atomically(Path(output_directory, f"study.{suffix}")) as temporary_path:
                temporary_path.write_text(text, encoding="utf-8", newline="")
