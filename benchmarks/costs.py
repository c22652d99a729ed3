"""The cost of single features: python benchmarks/costs.py distortion heads ..."""

import argparse
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from functools import partial, wraps
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import psutil
import torch
from images import run_command
from PIL import Image
from sklearn.datasets import make_classification
from unit import describe_hardware, measure_reference_seconds, time_call

from deepjury import JuryClassifier, load, load_named, study
from deepjury.ensemble.feature_store import FeatureStore
from deepjury.estimators.fit_inputs import FitArguments, parse_fit_inputs
from deepjury.io.sources import Source


def time_fit(classifier, X, y) -> float:
    return time_call(classifier.fit, X, y)[1]


def time_fastest_call(function, *arguments) -> float:
    return min(time_call(function, *arguments)[1] for _ in range(3))


def measure_cost_ratio(baseline, changed, X, y) -> float:
    """Return the second classifier's time over the first's. Their fits alternate, as the speed of a machine drifts."""
    first, second = np.median([[time_fit(classifier, X, y) for classifier in (baseline, changed)] for _ in range(5)], 0)
    return second / first


def print_timings(title: str, calls: dict) -> None:
    elapsed = [f"{name} {time_call(*call)[1]:.3f}" for name, call in calls.items()]
    print(f"{title}, seconds: {', '.join(elapsed)}", flush=True)


def measure_distortion(X, y) -> None:
    """Whole SDAE-3 fits of one epoch for each stage."""
    classifiers = [JuryClassifier.from_preset("sdae3", epochs=1, distortion=d) for d in (None, "elastic")]
    print(f"Elastic distortion adds {measure_cost_ratio(*classifiers, X[:6000], y[:6000]) - 1:.0%} to SDAE-3's steps")


def measure_heads(X, y) -> None:
    """One epoch of 100 bagged one-vs-one heads: the difference between fits with two epochs and with one."""
    parameters = {"epochs": 1, "denoising": None, "n_members": 100, "bootstrap": 1.0}
    classifiers = [JuryClassifier.from_preset("sdae3-ovo", share_encoder={"epochs": n}, **parameters) for n in (1, 2)]
    one, two = (time_fit(classifier, X, y) for classifier in classifiers)
    print(f"100 heads × 45 dichotomies: {two - one:.0f} s an epoch, {(two - one) / measure_reference_seconds():.3f} R")


def measure_sdae3(X, y) -> None:
    """Two members on 50,000 rows. Every epoch costs the same, so a tenth of them is timed."""
    classifier = JuryClassifier.from_preset("sdae3", n_members=2, epochs=4)
    elapsed = 10 * time_fit(classifier, X[:50_000], y[:50_000]) / 2
    print(f"Layer-wise SDAE-3: {elapsed:.0f} s a member, {elapsed / measure_reference_seconds():.2f} R")


def measure_joint(X, y) -> None:
    """The dense default with and without its decoder, each with the same noise."""
    for noise_overrides in ({}, {"adversarial": 0}):
        parameters = {"encoder": "dense", "distortion": None, "epochs": 1, "noise": noise_overrides}
        classifiers = [JuryClassifier(denoising=d, **parameters) for d in (None, "joint")]
        ratio = measure_cost_ratio(*classifiers, X[:30_000], y[:30_000])
        print(f"A decoder costs {ratio:.2f} times; noise: {noise_overrides or 'the default'}")


def measure_distill(X, y) -> None:
    test, X, y = load_named("mnist", "test"), X[:10_000], y[:10_000]
    classifier = JuryClassifier(16, encoder="dense", denoising=None, distortion=None, epochs=10, random_state=0)
    student, rows = classifier.fit(X, y).distill(X), np.tile(test.X, (5, 1, 1))
    slow, fast = (time_fastest_call(model.predict_proba, rows) for model in (classifier, student))
    member = np.mean(classifier.diversity(test.X, test.y).member_errors)
    ensemble_error, student_error = (1 - model.score(test.X, test.y) for model in (classifier, student))
    print(f"The distilled network predicts {slow / fast:.1f} times as fast")
    print(f"Errors: ensemble {ensemble_error:.2%}, member {member:.2%}, distilled {student_error:.2%}")


def measure_scaling(X, y) -> None:
    """How the time of a fit grows with ten times the rows, and with ten times the members."""
    dense = {"encoder": "dense", "denoising": None, "distortion": None, "hidden_layer_sizes": (128, 128)}
    parameter_sets = {
        "plain": dense,
        **{code: dense | {"code": code} for code in ("ovo", "ovr", "ecoc")},
        "bagging": dense | {"bootstrap": 1.0},
        "switching": dense | {"code": "ovo", "switch_rate": 0.2},
        "emphasis": dense | {"emphasis": (0.5, 0.5)},
        "distortion": dense | {"distortion": "elastic"},
        "conv": {"hidden_layer_sizes": (8, 16)},
    }
    for name, parameters in parameter_sets.items():
        small, rows, members = (
            time_fastest_call(JuryClassifier(n, epochs=1, batch_size=128, **parameters).fit, X[:m], y[:m])
            for n, m in ((2, 6000), (2, 60_000), (20, 6000))
        )
        print(f"{name}: {small:.2f} s; rows {rows / small:.1f} times, members {members / small:.1f} times")


def measure_memory(X, y) -> None:
    """Each fit has a fresh process, whose peak is taken over what it held before."""
    ovo_parameters = {"hidden_layer_sizes": (32,), "code": "ovo", "switch_rate": 0.2, "bootstrap": 1.0}
    for parameters, row_count in (({"hidden_layer_sizes": (1000, 1000)}, 2000), (ovo_parameters, 60_000)):
        for members in (10, 100):
            classifier = JuryClassifier(members, encoder="dense", denoising=None, epochs=1, device="cpu", **parameters)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                peak, weights = process.submit(measure_peak_bytes, classifier, X[:row_count], y[:row_count]).result()
            print(f"{members} of {parameters}: {peak / 1e6:.0f} MB at the peak, {weights / 1e6:.0f} of weights")


def measure_peak_bytes(classifier, X, y) -> tuple[int, int]:
    process = psutil.Process()
    before = peak = process.memory_info().rss
    with ThreadPoolExecutor(1) as thread:
        fit = thread.submit(classifier.fit, X, y)
        while wait([fit], 0.005).not_done:
            peak = max(peak, process.memory_info().rss)
    return peak - before, sum(value.nbytes for value in fit.result().ensemble_.groups[0].tensors.values())


def record_seconds(function, durations: list[float]):
    """Wrap `function`, so that each call appends its seconds to `durations`."""

    @wraps(function)
    def run_and_record(*arguments, **keywords):
        result, duration = time_call(partial(function, *arguments, **keywords))
        durations.append(duration)
        return result

    return run_and_record


def measure_studies(X, y) -> None:
    """The default study, and how much of its time goes to training its pools."""
    for row_count in (1000, 10_000):
        table = generate_table(row_count)
        fit_seconds = []
        with mock.patch.object(JuryClassifier, "fit", record_seconds(JuryClassifier.fit, fit_seconds)):
            total = time_call(study, table.drop(columns="label"), table["label"])[1]
        print(f"A study of {row_count:,} rows: {total:.0f} s, {sum(fit_seconds) / total:.0%} of it in fits")


def generate_table(row_count: int) -> pd.DataFrame:
    """20 numbers, two categories and a label."""
    numbers, labels = make_classification(row_count, random_state=0)
    table = pd.DataFrame(numbers.round(4)).add_prefix("x")
    shops = (9 * table.x1).round().map("s{}".format)
    return table.assign(size=np.where(table.x0 > 0, "big", "small"), shop=shops, label=labels)


def compute_features(X, y):
    """Parse a table, and compute the view that a network takes."""
    data = parse_fit_inputs(FitArguments(X, y), None, None, False).data
    return FeatureStore(data).get_preprocessor("scaled").transform(data.rows)


def measure_tables(X, y) -> None:
    """The processing of a CSV file, in Python and by whole commands. Fits are limited to one epoch."""
    print(f"--help: {time_fastest_call(run_command, '--help'):.2f} s")
    for row_count in (1000, 100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as directory:
            path, model, out = (Path(directory, name) for name in ("data.csv", "model.jury", "out.csv"))
            generate_table(row_count).to_csv(path, index=False)
            data, classifier = Source(str(path)).read(), JuryClassifier(epochs=1)
            calls = {
                "pandas.read_csv": (pd.read_csv, path),
                "read": (Source(str(path)).read,),
                "features": (compute_features, data.X, data.y),
                "fit": (classifier.fit, data.X, data.y),
                "predict_proba": (classifier.predict_proba, data.X),
                "save": (classifier.save, model),
                "load": (load, model),
                "deepjury fit": (run_command, "fit", path, "--epochs", 1, "-o", model),
                "deepjury predict": (run_command, "predict", model, path, "-o", out),
            }
            print_timings(f"{row_count:,} rows", calls)


def measure_default_table(X, y) -> None:
    """The default ensemble and its tools, in Python and by whole commands."""
    for row_count in (2000, 20_000):
        with tempfile.TemporaryDirectory() as directory:
            path, model, report = (Path(directory, name) for name in ("data.csv", "model.jury", "report.html"))
            (table := generate_table(row_count)).to_csv(path, index=False)
            labels, classifier = table.pop("label"), JuryClassifier(random_state=0)
            calls = {
                "fit": (classifier.fit, table, labels),
                "predict_proba": (classifier.predict_proba, table),
                "compute_feature_importance": (classifier.compute_feature_importance, table, labels),
                "deepjury fit": (run_command, "fit", path, "-o", model),
                "deepjury predict": (run_command, "predict", model, path),
                "deepjury importance": (run_command, "importance", model, path),
                "deepjury evaluate --report": (run_command, "evaluate", model, path, "--report", report),
            }
            print_timings(f"{row_count:,} rows", calls)
            row_seconds = np.median([time_call(classifier.predict_proba, table[i : i + 1])[1] for i in range(200)])
            print(f"One row: {1000 * row_seconds:.1f} ms")


def measure_image_loading(X, y) -> None:
    """The processing of a directory of PNG files, as in `measure_tables`."""
    for row_count in (2000, 20_000):
        with tempfile.TemporaryDirectory() as directory:
            root, model, out = (Path(directory, name) for name in ("digits", "model.jury", "out.csv"))
            for number, (image, label) in enumerate(zip(X[:row_count], y, strict=False)):
                (root / str(label)).mkdir(parents=True, exist_ok=True)
                Image.fromarray(image.squeeze()).save(root / str(label) / f"{number}.png")
            classifier = JuryClassifier(2, epochs=1)
            calls = {
                "Pillow": (lambda paths: [np.array(Image.open(p)) for p in paths], list(root.glob("*/*"))),
                "read": (Source(str(root)).read,),
                "fit": (classifier.fit, X[:row_count], y[:row_count]),
                "predict_proba": (classifier.predict_proba, X[:row_count]),
                "deepjury fit": (run_command, "fit", root, "--n-members", 2, "--epochs", 1, "-o", model),
                "deepjury predict": (run_command, "predict", model, root, "-o", out),
            }
            print_timings(f"{row_count:,} images", calls)


def measure_workers(X, y) -> None:
    """The same ensemble on a Dask cluster of one, and of two, single-threaded worker processes."""
    import joblib
    from distributed import Client

    torch.set_num_threads(1)
    parameters = {"encoder": "dense", "distortion": None, "denoising": None, "random_state": 0}
    elapsed = []
    for count in (1, 2):
        cluster = Client(n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        with cluster, joblib.parallel_config(backend="dask"):
            time_fit(JuryClassifier(4, epochs=1, **parameters), X[:500], y[:500])  # the workers import PyTorch
            elapsed.append(time_fit(JuryClassifier(4, epochs=4, **parameters), X[:30_000], y[:30_000]))
    print(f"One worker: {elapsed[0]:.1f} s. Two: {elapsed[1]:.1f} s, {elapsed[0] / elapsed[1]:.2f} times as fast")


def measure_time_limit(X, y) -> None:
    test = load_named("mnist", "test")
    for limit, parameters in ((3, {}), (3, {"encoder": "dense"}), (20, {})):
        classifier = JuryClassifier(time_limit=limit, random_state=0, **parameters)
        elapsed = time_fit(classifier, X, y)
        error = 1 - classifier.score(test.X, test.y)
        print(f"time_limit={limit}, {classifier.plan_.encoder}: {elapsed:.2f} s, {error:.2%} error")


if __name__ == "__main__":
    functions = (
        measure_distortion,
        measure_heads,
        measure_sdae3,
        measure_joint,
        measure_distill,
        measure_scaling,
        measure_memory,
        measure_studies,
        measure_tables,
        measure_default_table,
        measure_image_loading,
        measure_workers,
        measure_time_limit,
    )
    measures = {function.__name__.removeprefix("measure_").replace("_", "-"): function for function in functions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="+", choices=measures)
    names, train = parser.parse_args().measures, load_named("mnist")
    print(describe_hardware())
    for name in names:
        measures[name](train.X, train.y)
