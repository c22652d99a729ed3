"""Selection of each design's setting and size on validation rows, and comparison of the designs on test rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from deepjury.evaluation.statistics import apply_holm_correction, compute_mean_interval, compute_paired_p_value
from deepjury.metrics import compute_effective_row_count, compute_wilson_interval
from deepjury.studies.protocol import ScoreName
from deepjury.studies.results import Cell, Finding, Role
from deepjury.studies.scoring import Losses, SizeResult
from deepjury.studies.trials import Trial

SINGLE_NETWORK_NAME = "single network"


@dataclass(frozen=True, eq=False)
class Candidate:
    """One trial at one size, with its result on each split."""

    trial: Trial
    results: Sequence[SizeResult]

    @property
    def size(self) -> int:
        return max(result.size for result in self.results)  # the default ensemble's depends on the split

    def compute_validation_mean(self, name: ScoreName) -> float:
        return float(np.mean([result.losses[name].validation_mean for result in self.results]))

    def compute_test_mean(self, name: ScoreName) -> float:
        return float(_concatenate_rows([result.losses[name] for result in self.results]).mean())

    def build_cell(self) -> Cell:
        has_log_loss = "log_loss" in self.results[0].losses
        return Cell(
            design=self.trial.design.name,
            setting=self.trial.setting,
            members=self.size,
            validation=self.compute_validation_mean("error"),
            test=self.compute_test_mean("error"),
            seconds=float(np.mean([result.seconds for result in self.results])),
            validation_log_loss=self.compute_validation_mean("log_loss") if has_log_loss else None,
            test_log_loss=self.compute_test_mean("log_loss") if has_log_loss else None,
        )


@dataclass(frozen=True, eq=False)
class DesignComparison:
    score_name: ScoreName
    test_groups: np.ndarray
    """The group index of each test row, in the order of the splits."""
    data_name: str = ""

    def build_findings(self, candidates: Sequence[Candidate]) -> list[Finding]:
        """Return the single network, then each design with p-values against it and against reseeding."""
        findings, row_losses = [], []
        for name, role, row_candidates in _group_candidates(candidates):
            finding, losses = self.select_finding(name, role, row_candidates)
            findings.append(finding)
            row_losses.append(losses)
        reference_indices = {"p_single": 0}
        if len(findings) > 1 and findings[1].role == "reseeding":
            reference_indices["p_reseeding"] = 1
        tests = [
            (index, field, reference_index)
            for field, reference_index in reference_indices.items()
            for index in range(reference_index + 1, len(findings))
        ]
        p_values = [
            compute_paired_p_value(row_losses[index], row_losses[reference_index], self.test_groups)
            for index, _, reference_index in tests
        ]
        for (index, field, _), p_value in zip(tests, apply_holm_correction(p_values), strict=True):
            update: dict[str, Any] = {field: p_value}
            findings[index] = replace(findings[index], **update)
        return findings

    def select_finding(self, name: str, role: Role, candidates: Sequence[Candidate]) -> tuple[Finding, np.ndarray]:
        """Return a design's finding and its (row,) test losses. Each split selects by its own validation rows."""
        candidates = sorted(candidates, key=lambda candidate: -candidate.size)  # a tie goes to the larger ensemble
        selected = [
            min(split_results, key=lambda result: result.losses[self.score_name].validation_mean)
            for split_results in zip(*(candidate.results for candidate in candidates), strict=True)
        ]
        best = min(candidates, key=lambda candidate: candidate.compute_validation_mean(self.score_name))
        trial, cell = best.trial, best.build_cell()
        errors = [result.losses["error"] for result in selected]
        row_errors = _concatenate_rows(errors)
        effective_count = compute_effective_row_count(row_errors, np.ones(len(row_errors)), self.test_groups)
        # The published error of the first design is that of one network.
        published_percent = None if role == "reseeding" else trial.design.published.get(self.data_name)
        finding = Finding(
            design=name,
            role=role,
            setting=trial.setting,
            members=best.size,
            parameters=trial.parameters | ({} if trial.is_default_ensemble else {"n_members": best.size}),
            validation=cell.validation,
            error=float(row_errors.mean()),
            interval=compute_wilson_interval(row_errors.mean() * effective_count, effective_count),
            error_seed_sd=_pool_seed_deviation(errors),
            omniscient=min(candidate.compute_test_mean("error") for candidate in candidates),
            seconds=cell.seconds,
            diversity=pd.DataFrame([result.diversity for result in best.results]).mean().to_dict(),
            published=None if published_percent is None else published_percent / 100,
        )
        if self.score_name == "error":
            return finding, row_errors
        log_losses = [result.losses["log_loss"] for result in selected]
        row_log_losses = _concatenate_rows(log_losses)
        low, high = compute_mean_interval(row_log_losses, self.test_groups)
        finding = replace(
            finding,
            validation_log_loss=cell.validation_log_loss,
            log_loss=float(row_log_losses.mean()),
            log_loss_interval=(max(low, 0.0), high),
            log_loss_seed_sd=_pool_seed_deviation(log_losses),
        )
        return finding, row_log_losses


def _group_candidates(candidates: Sequence[Candidate]) -> list[tuple[str, Role, list[Candidate]]]:
    """Return the name, role and candidates of each row. A design competes with its ensembles, if it has any."""
    by_design: dict[str, list[Candidate]] = {}
    for candidate in candidates:
        by_design.setdefault(candidate.trial.design.name, []).append(candidate)
    rows: list[tuple[str, Role, list[Candidate]]] = []
    for name, design_candidates in by_design.items():
        ensembles = [candidate for candidate in design_candidates if candidate.size > 1]
        if not rows:
            rows.append((SINGLE_NETWORK_NAME, "single", [c for c in design_candidates if c.size == 1]))
            if ensembles:
                rows.append((name, "reseeding", ensembles))
        else:
            role: Role = "default" if design_candidates[0].trial.is_default_ensemble else "design"
            rows.append((name, role, ensembles or design_candidates))
    return rows


def _concatenate_rows(split_losses: Sequence[Losses]) -> np.ndarray:
    return np.concatenate([losses.test_rows for losses in split_losses])


def _pool_seed_deviation(split_losses: Sequence[Losses]) -> float | None:
    """Return the standard deviation over seeds of the mean loss of all splits, which train independently."""
    row_counts = np.array([len(losses.test_rows) for losses in split_losses])
    variance = np.square(row_counts / row_counts.sum()) @ [losses.seed_variance for losses in split_losses]
    return None if np.isnan(variance) else float(np.sqrt(variance))
