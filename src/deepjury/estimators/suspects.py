"""Ranking of training rows by the doubt that out-of-fold predictions cast on their labels."""

import numpy as np
import pandas as pd

from deepjury.estimators.fit_procedure import FitDiagnostics


def rank_suspects(diagnostics: FitDiagnostics, classes: np.ndarray) -> pd.DataFrame:
    probabilities, labels, class_weights = (
        diagnostics.out_of_fold_probabilities,
        diagnostics.labels,
        diagnostics.class_weights,
    )
    if probabilities is None or labels is None or class_weights is None:
        raise ValueError(
            "suspects need out-of-fold predictions, which a model file does not keep: fit two or more members "
            "with cv, recipe={'folds': ...} or bootstrap"
        )
    row_indices = np.flatnonzero(~np.isnan(probabilities[:, 0]))
    # Class weights multiply the odds of their classes, which would make correct majority labels look doubtful.
    probabilities = probabilities[row_indices] / np.where(class_weights > 0, class_weights, np.inf)
    probabilities /= probabilities.sum(1, keepdims=True)
    at_label = np.arange(len(row_indices)), labels[row_indices]
    label_probabilities, probabilities[at_label] = probabilities[at_label], -1
    columns = {
        "label": classes[labels[row_indices]],
        "suggestion": classes[probabilities.argmax(1)],
        "doubt": probabilities.max(1) - label_probabilities,
    }
    return pd.DataFrame(columns, pd.Index(row_indices, name="row")).sort_values("doubt", ascending=False, kind="stable")
