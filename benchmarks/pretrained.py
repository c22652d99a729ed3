"""Photographs, text and mixed data against baselines that are tuned by cross-validation.

    python benchmarks/pretrained.py DATA_DIRECTORY [photos] [banking77] [clothing]

DATA_DIRECTORY has photos/trashnet-{train,test}.zip and text/{banking77,clothing_reviews}.csv.gz.
Times are the process CPU time of one thread, and cover reading, fitting and predicting.
"""

import argparse
import io
import os
import time
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageOps
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from transformers import AutoModel

from deepjury import JuryClassifier
from deepjury.config.content import DEFAULT_BACKBONES
from deepjury.devices import CPU, resolve_compute_dtype, retain_heap_pages
from deepjury.io.sources import Source
from deepjury.preprocessing.pretrained.image_embedding import IMAGENET_MEAN, IMAGENET_STD

BANKING_TRAINING_ROWS = 10_003  # the size of the published training set
CALIBRATION_BIN_COUNT = 10
TEXT_COLUMNS = ["title", "review_text"]


def report_scores(name: str, predict: Callable[[], np.ndarray], labels: pd.Series) -> None:
    """`predict` trains a model, and returns its test probabilities for the sorted classes."""
    start_time = time.process_time()
    probabilities = predict()
    seconds, indices = time.process_time() - start_time, np.unique(labels, return_inverse=True)[1]
    confidence, is_correct = probabilities.max(1), probabilities.argmax(1) == indices
    bins = (CALIBRATION_BIN_COUNT * confidence).astype(int).clip(max=CALIBRATION_BIN_COUNT - 1)
    calibration_error = np.abs(np.bincount(bins, confidence - is_correct)).sum() / len(indices)
    print(
        f"{name}: error {1 - is_correct.mean():.2%}, log loss {log_loss(indices, probabilities):.4f}, "
        f"calibration error {calibration_error:.1%}, {seconds:.0f} s",
        flush=True,
    )


def predict_with_jury(X_train: pd.DataFrame, y_train: pd.Series, X_test: pd.DataFrame) -> np.ndarray:
    return JuryClassifier(random_state=0, device="cpu", verbose=True).fit(X_train, y_train).predict_proba(X_test)


def tune_logistic_regression(inverse_penalties: list[float], fold_count: int, solver: str = "lbfgs") -> GridSearchCV:
    model = LogisticRegression(max_iter=300, solver=solver)
    return GridSearchCV(model, {"C": inverse_penalties}, scoring="neg_log_loss", cv=fold_count)


def embed_archive(path: Path) -> tuple[np.ndarray, list[str]]:
    """Return the backbone's pooled output under its published preprocessing, in bfloat16 where it is native."""
    backbone, dtype = AutoModel.from_pretrained(DEFAULT_BACKBONES["default"]), resolve_compute_dtype("auto", CPU)
    features = []
    retain_heap_pages()
    with zipfile.ZipFile(path) as archive, torch.no_grad(), torch.autocast("cpu", dtype, dtype != torch.float32):
        names = sorted(name for name in archive.namelist() if name.endswith(".jpg"))
        for start in range(0, len(names), 4):
            images = (Image.open(io.BytesIO(archive.read(name))).convert("RGB") for name in names[start : start + 4])
            pixels = torch.tensor(np.stack([ImageOps.fit(i, (256, 256)).crop((16, 16, 240, 240)) for i in images]))
            inputs = (pixels / 255 - torch.tensor(IMAGENET_MEAN)) / torch.tensor(IMAGENET_STD)
            features.append(backbone(inputs.permute(0, 3, 1, 2)).pooler_output.float())
    return torch.cat(features).numpy(), [Path(name).parent.name for name in names]


def run_photos(directory: Path) -> None:
    paths = [directory / f"photos/trashnet-{part}.zip" for part in ("train", "test")]
    train, test = (Source(str(path), lazy_decoding="always").read() for path in paths)

    def predict_with_probe() -> np.ndarray:
        probe = make_pipeline(StandardScaler(), tune_logistic_regression(list(np.geomspace(0.003, 3, 7)), 5))
        return probe.fit(*embed_archive(paths[0])).predict_proba(embed_archive(paths[1])[0])

    report_scores("photos, deepjury", lambda: predict_with_jury(train.X, train.y, test.X), test.y)
    report_scores("photos, logistic probe", predict_with_probe, test.y)


def run_banking77(directory: Path) -> None:
    table = pd.read_csv(directory / "text/banking77.csv.gz")
    train, test = table[:BANKING_TRAINING_ROWS], table[BANKING_TRAINING_ROWS:]
    report_scores("banking77, deepjury", lambda: predict_with_jury(train.text, train.label, test.text), test.label)
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    model = make_pipeline(vectorizer, tune_logistic_regression([10, 30, 100], 3, "newton-cg"))
    report_scores("banking77, TF-IDF", lambda: model.fit(train.text, train.label).predict_proba(test.text), test.label)


def run_clothing(directory: Path) -> None:
    from catboost import CatBoostClassifier

    X = pd.read_csv(directory / "text/clothing_reviews.csv.gz", keep_default_na=False)
    y = X.pop("label")
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.25, stratify=y, random_state=0)
    subsets = {"all columns": list(X), "text": TEXT_COLUMNS, "other columns": list(X.drop(columns=TEXT_COLUMNS))}

    def predict_with_catboost() -> np.ndarray:
        categories = [name for name in subsets["other columns"] if X[name].dtype.kind == "O"]
        settings = {"cat_features": categories, "text_features": TEXT_COLUMNS, "learning_rate": 0.1}
        settings |= {"thread_count": 1, "verbose": False, "allow_writing_files": False}
        losses = []
        for fit_indices, validation_indices in StratifiedKFold(3).split(X_train, y_train):
            validation = X_train.iloc[validation_indices], y_train.iloc[validation_indices]
            model = CatBoostClassifier(300, **settings)
            model.fit(X_train.iloc[fit_indices], y_train.iloc[fit_indices], eval_set=validation)
            losses.append(model.evals_result_["validation"]["Logloss"])
        iterations = int(np.mean(losses, 0).argmin()) + 1
        print(f"CatBoost: {iterations} iterations")
        return CatBoostClassifier(iterations, **settings).fit(X_train, y_train).predict_proba(X_test)

    for name, columns in subsets.items():  # the second fit reuses the embeddings of the first, so it seems faster
        predict = partial(predict_with_jury, X_train[columns], y_train, X_test[columns])
        report_scores(f"clothing, deepjury on {name}", predict, y_test)
    report_scores("clothing, CatBoost", predict_with_catboost, y_test)


if __name__ == "__main__":
    benchmarks = {"photos": run_photos, "banking77": run_banking77, "clothing": run_clothing}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("names", nargs="*", default=list(benchmarks))
    arguments = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for name in arguments.names:
            benchmarks[name](arguments.directory)
