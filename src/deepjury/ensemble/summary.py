"""What a model records about its fit."""

from dataclasses import asdict, fields
from typing import Self

import pandas as pd
from pydantic.dataclasses import dataclass

from deepjury.ensemble.error_estimate import ErrorEstimate
from deepjury.ensemble.groups.base import GroupConfig
from deepjury.splitting import SplitSettings


@dataclass(frozen=True)
class GroupSummary:
    """One row of the leaderboard. The scores are out of fold, and None without out-of-fold rows."""

    group: str
    members: int
    error: float | None
    log_loss: float | None
    weight: float
    seconds: float | None
    description: str


@dataclass(frozen=True)
class FitSummary:
    groups: tuple[GroupSummary, ...]
    estimate: ErrorEstimate | None
    split_settings: SplitSettings | None
    """None if the model was not trained on labels."""

    @classmethod
    def from_single_group(cls, config: GroupConfig) -> Self:
        """Return the summary of a distilled network, which has no scores."""
        return cls((GroupSummary(config.name, config.n_members, None, None, 1.0, None, config.describe()),), None, None)

    def build_leaderboard(self) -> pd.DataFrame:
        table = pd.DataFrame(map(asdict, self.groups), columns=[field.name for field in fields(GroupSummary)])
        table = table.astype(dict.fromkeys(("error", "log_loss", "seconds"), float))
        return table.set_index("group").sort_values("log_loss", kind="stable")

    def describe(self) -> list[str]:
        formats = {"error": "{:.2%}", "log_loss": "{:.4f}", "weight": "{:.2f}", "seconds": "{:.1f}"}
        table = self.build_leaderboard().rename_axis(None)
        text = table.to_string(formatters={name: value.format for name, value in formats.items()}, na_rep="")
        return [text, *([self.estimate.describe()] if self.estimate else [])]
