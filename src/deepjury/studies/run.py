"""Run a study: train the pools, select on validation rows, and score on test rows."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from deepjury.config.content import ContentOptions
from deepjury.devices import reset_torch_modes
from deepjury.estimators.classifier import JuryClassifier
from deepjury.estimators.image_encoder import requests_backbone
from deepjury.preprocessing.image_cells import is_image_list
from deepjury.progress import open_progress_bar
from deepjury.rng import resolve_seed
from deepjury.studies.data import StudyData, prepare_study_data
from deepjury.studies.findings import Candidate, DesignComparison
from deepjury.studies.pools import PoolStore
from deepjury.studies.protocol import Protocol, ScoreName, build_default_protocol, read_protocol
from deepjury.studies.results import StudyResult
from deepjury.studies.scoring import PoolScorer
from deepjury.studies.splits import Split, make_splits
from deepjury.studies.trials import Trial, plan_trials


@reset_torch_modes()
def study(
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    cv: Any = None,
    X_test: Any = None,
    y_test: Any = None,
    designs: Protocol | str | os.PathLike[str] | None = None,
    output_directory: str | os.PathLike[str] | None = None,
    folder: str | os.PathLike[str] | None = None,
    data_name: str = "",
    verbose: bool = False,
    **parameters: Any,
) -> StudyResult:
    """Find out whether diversity improves deep learning on `X` and `y`, which kind, and at what cost.

    Parameters
    ----------
    X, y : like those of `JuryClassifier.fit`
        The rows and their labels. Rows without a label are not used.
    groups : array of shape (n,) or None
        The entity of each row of `X`. An entity's rows are never divided between training, validation and test.
    cv : int, splitter, iterable of index pairs or None
        The test folds; by default 3, or one fifth of 5,000 rows or more. A `TimeOrderedSplit` or a
        `TimeSeriesSplit` also orders the validation rows and the members' folds.
    X_test, y_test : like `X` and `y`, or None
        Fixed test rows, which replace the test folds.
    designs : path, Protocol or None
        A TOML file of designs. By default every diversity method is compared with plain reseeding.
    output_directory : path or None
        Where finished pools are cached. A later study of the same rows and parameters reuses them.
    folder : path or None
        An alias of `output_directory`.
    data_name : str
        The name of the data in the title. It also selects the `base_on` and `published` entries of `designs`.
    verbose : bool
        Print the expected time and a progress bar to standard error.
    **parameters
        Parameters of `JuryClassifier` for all designs. `n_members` is the size of each pool, and
        `random_state` is 0 by default.
    """
    if output_directory is not None and folder is not None:
        raise ValueError("folder is an alias of output_directory; pass only one of them")
    output_directory = output_directory or folder
    seed = parameters["random_state"] = resolve_seed(parameters.get("random_state", 0))
    protocol = None
    if designs is not None:
        protocol = designs if isinstance(designs, Protocol) else read_protocol(Path(designs))
        protocol = protocol.apply_dataset_overrides(data_name)
    base = JuryClassifier().get_params() | (protocol.build_base_parameters(parameters) if protocol else parameters)
    image_shape, content = base["image_shape"], ContentOptions.from_parameters(base)
    data = prepare_study_data(X, y, X_test, y_test, groups, cv, image_shape, seed, content)
    has_images = data.X.ndim > 2 or image_shape is not None or is_image_list(data.X)
    protocol = protocol or build_default_protocol(data.class_count, has_images and not requests_backbone(base))
    if "n_members" in parameters:
        protocol = protocol.resize_pools(parameters.pop("n_members"))
    automatic_score_name: ScoreName = "log_loss" if data.is_imbalanced else "error"
    score_name = automatic_score_name if protocol.score == "auto" else protocol.score

    splits = make_splits(data, seed, protocol.max_rows)
    candidates = _run_trials(
        plan_trials(protocol, parameters, data),
        splits,
        PoolStore(data, Path(output_directory) if output_directory else None),
        PoolScorer(data.labels, score_name, protocol.draws, seed),
        verbose,
    )
    test_groups = data.get_group_indices(np.concatenate([split.test_indices for split in splits]))
    findings = DesignComparison(score_name, test_groups, data_name).build_findings(candidates)
    if designs is None:  # a model that is to be used needs the folds that calibrate it
        recipe = {"recipe": parameters.get("recipe", "auto")}
        findings = [f if f.role == "default" else replace(f, parameters=f.parameters | recipe) for f in findings]
    return StudyResult(
        title=f"{protocol.title} ({data_name})" if data_name else protocol.title,
        method=_describe_method(protocol, data, splits, score_name),
        score=score_name,
        findings=findings,
        cells=[candidate.build_cell() for candidate in candidates],
        published_cells={design.name: design.published_cells for design in protocol.design if design.published_cells},
    )


def _run_trials(
    trials: Sequence[Trial], splits: Sequence[Split], store: PoolStore, scorer: PoolScorer, verbose: bool
) -> list[Candidate]:
    expected_seconds = store.estimate_seconds(trials, splits)
    if verbose:
        duration = timedelta(seconds=round(sum(expected_seconds)))
        print(f"{len(trials) * len(splits)} pools; expected time {duration} in one process", file=sys.stderr)
    candidates, completed_seconds = [], 0.0
    with open_progress_bar("Pools", verbose) as report_progress:
        for trial, seconds in zip(trials, expected_seconds, strict=True):
            split_results = []
            for split in splits:
                split_results.append(scorer.score_pool(trial, store.load_or_train(trial, split), split))
                completed_seconds += seconds / len(splits)
                report_progress(completed_seconds / max(sum(expected_seconds), 1e-9))
            candidates += [Candidate(trial, results) for results in zip(*split_results, strict=True)]
    store.delete_checkpoints()
    return candidates


def _describe_method(protocol: Protocol, data: StudyData, splits: Sequence[Split], score_name: ScoreName) -> str:
    scheme = f"{len(splits)}-fold cross-validation, the first fold with" if len(splits) > 1 else "One split, with"
    sentences = [
        f"{scheme} {len(splits[0].training_indices):,} training and {len(splits[0].validation_indices):,} "
        f"validation rows; {sum(len(split.test_indices) for split in splits):,} test rows in all."
    ]
    if data.groups is not None:
        sentences.append(f"{'Copies of a row' if data.user_groups is None else 'The rows of a group'} stay together.")
    if data.time_order is not None:
        sentences.append("Validation and test rows are later than training rows.")
    if score_name == "log_loss":
        reason = ", because the classes are imbalanced" * (protocol.score == "auto")
        sentences.append(f"The score is log loss{reason}; each design is calibrated on the validation rows.")
    if pool_sizes := sorted({protocol.get_pool_size(design) for design in protocol.design if not design.single}):
        sentences.append(
            f"An ensemble's score is the mean of up to {protocol.draws} draws from a pool of "
            f"{' or '.join(map(str, pool_sizes))}."
        )
    sentences += [
        "Seed SD is a score's standard deviation over seeds. p-values are from paired permutation tests over test "
        "rows (McNemar's exact test for 0/1 outcomes), with Holm's correction.",
        protocol.note,
    ]
    return " ".join(sentences).strip()
