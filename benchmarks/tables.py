"""deepjury against the defaults of its peers, on stratified 75/25 splits of CSV files.

python benchmarks/tables.py DIRECTORY... --results results.jsonl --models deepjury CatBoost

Each file has its class in the column `label`. A table under 2,500 rows gets three splits, and a larger one gets
one. The models take turns on each split. Finished fits are appended to the results file, so an interrupted run
resumes. AutoGluon gets the seconds that deepjury took on the same split; it needs an environment of its own, from
which this script runs with `--models AutoGluon`.
"""

import argparse
import json
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split

MODELS = ("deepjury", "fast", "best", "CatBoost", "RealMLP", "AutoGluon")
MAX_REPEATED_ROWS = 2500
SCORES = {"log_loss": "Log loss", "auc_error": "1 − AUC", "error": "Error"}


def fit_model(model: str, X: pd.DataFrame, y: np.ndarray, seed: int, time_limit: float | None):
    """Fit a model with its defaults, and return its `predict_proba`."""
    if model in ("deepjury", "fast", "best"):
        from deepjury import JuryClassifier

        budget = "default" if model == "deepjury" else model
        return JuryClassifier(compute_budget=budget, random_state=seed).fit(X, y).predict_proba
    if model == "AutoGluon":
        from autogluon.tabular import TabularPredictor

        predictor = TabularPredictor("label", eval_metric="log_loss", path=tempfile.mkdtemp(), verbosity=0)
        predictor.fit(X.assign(label=y), time_limit=time_limit)
        return lambda rows: predictor.predict_proba(rows).to_numpy()

    text_columns = [name for name in X if X[name].dtype.kind not in "biuf"]

    def convert_rows(rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows.fillna(dict.fromkeys(text_columns, "missing")).astype(dict.fromkeys(text_columns, object))
        if model == "CatBoost":
            return rows
        # RealMLP rejects missing numbers.
        return rows.fillna(X.median(numeric_only=True).fillna(0)).astype(dict.fromkeys(text_columns, "category"))

    if model == "CatBoost":
        from catboost import CatBoostClassifier

        peer = CatBoostClassifier(cat_features=text_columns, random_seed=seed, verbose=0, allow_writing_files=False)
    else:
        from pytabkit import RealMLP_TD_Classifier

        peer = RealMLP_TD_Classifier(random_state=seed, device="cpu", val_metric_name="cross_entropy", use_ls=False)
    peer.fit(convert_rows(X), y)
    return lambda rows: peer.predict_proba(convert_rows(rows))


def run_split(model: str, table: pd.DataFrame, seed: int, time_limit: float | None) -> dict[str, float]:
    labels = pd.factorize(table["label"], sort=True)[0]
    X, X_test, y, y_test = train_test_split(
        table.drop(columns="label"), labels, test_size=0.25, stratify=labels, random_state=seed
    )
    start_time = time.perf_counter()
    predict_proba = fit_model(model, X, y, seed, time_limit)
    seconds = time.perf_counter() - start_time
    probabilities = predict_proba(X_test).astype(np.float64)
    probabilities /= probabilities.sum(1, keepdims=True)
    scores = probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities
    return {
        "log_loss": log_loss(y_test, probabilities),
        "auc_error": 1 - roc_auc_score(y_test, scores, multi_class="ovr"),
        "error": float((probabilities.argmax(1) != y_test).mean()),
        "seconds": seconds,
    }


def print_report(results: pd.DataFrame) -> None:
    """Print each table's log loss, and geometric means of the ratios on the splits that both models have."""
    fits = results.set_index(["model", "directory", "table", "seed"]).sort_index()
    means = fits.groupby(["directory", "table", "model"]).mean()
    cells = means.apply(lambda row: f"{row['log_loss']:.4f} ({row['seconds']:.1f})", axis=1).unstack(fill_value="")
    print("Log loss (seconds per fit)", cells.to_string(), sep="\n", end="\n\n")
    print(
        f"| Ratio | Tables | {' | '.join(SCORES.values())} | Worst log loss | Total fit time |",
        "|---" * 7 + "|",
        sep="\n",
    )
    models = [model for model in MODELS if model in fits.index]
    pairs = [(model, "CatBoost") for model in MODELS[:3]] + [("deepjury", peer) for peer in MODELS[4:]]
    for model, peer in (pair for pair in pairs if set(pair) <= set(models)):
        model_scores, peer_scores = fits.loc[model].align(fits.loc[peer], join="inner")
        ratios = (
            model_scores.groupby(["directory", "table"]).mean() / peer_scores.groupby(["directory", "table"]).mean()
        )
        names = ratios.index.get_level_values("table")
        is_tuning = names.isin(sorted(results["table"].unique())[::2])
        subsets = {"all": names.notna(), "tuning half": is_tuning, "other half": ~is_tuning}
        subsets |= {name: ratios.index.get_level_values(0) == name for name in ratios.index.unique(0)}
        for subset, mask in subsets.items():
            if not mask.any():
                continue
            selected = model_scores.index.get_level_values("table").isin(names[mask])
            values = [*(gmean(ratios[name][mask]) for name in SCORES), ratios["log_loss"][mask].max()]
            values.append(model_scores["seconds"][selected].sum() / peer_scores["seconds"][selected].sum())
            print(f"| {model} / {peer} | {subset} ({mask.sum()}) | {' | '.join(f'{v:.3f}' for v in values)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("--results", type=Path, required=True)
    parser.add_argument("--models", nargs="*", choices=MODELS, default=MODELS[:4])
    parser.add_argument("--tables", nargs="+", help="file names without suffixes; by default all")
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    arguments.results.touch()
    records = [json.loads(line) for line in arguments.results.read_text().splitlines()]
    for path in (path for directory in arguments.directories for path in sorted(directory.glob("*.csv*"))):
        name = path.name.partition(".")[0]
        if arguments.tables and name not in arguments.tables:
            continue
        table = pd.read_csv(path)
        for seed in range(arguments.first_seed, arguments.first_seed + (3 if len(table) < MAX_REPEATED_ROWS else 1)):
            for model in arguments.models:
                seconds = {r["model"]: r["seconds"] for r in records if (r["table"], r["seed"]) == (name, seed)}
                if model not in seconds:
                    key = {"model": model, "directory": path.parent.name, "table": name, "seed": seed}
                    records.append(key | run_split(model, table, seed, seconds.get("deepjury")))
                    with arguments.results.open("a") as file:
                        print(json.dumps(records[-1]), file=file)
    print_report(pd.DataFrame(records))


if __name__ == "__main__":
    main()
