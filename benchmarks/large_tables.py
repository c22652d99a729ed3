"""Peak memory and time of a default fit on large generated tables: python benchmarks/large_tables.py dense"""

import argparse
import resource
import time

import numpy as np
import scipy.sparse

from deepjury import JuryClassifier

TEST_ROW_COUNT = 20_000


def generate_dense(rng: np.random.Generator):
    """A million rows of 30 numbers, with a noisy non-linear label."""
    X = rng.normal(size=(1_000_000 + TEST_ROW_COUNT, 30))
    return X, X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2]) + (X[:, 3] > 1) + rng.normal(0, 0.3, len(X)) > 0


def generate_sparse(rng: np.random.Generator):
    """100,000 rows of 20,000 columns with 20 values each, and a noisy linear label."""
    row_count = 100_000 + TEST_ROW_COUNT
    columns = (20_000 * rng.random(20 * row_count) ** 3).astype(np.int32)
    X = scipy.sparse.csr_array((rng.random(len(columns)), columns, 20 * np.arange(row_count + 1)), (row_count, 20_000))
    scores = X @ rng.normal(size=20_000)
    return X, scores + rng.normal(0, 0.5, row_count) > np.median(scores)


def generate_wide(rng: np.random.Generator):
    """200 rows of 5,000 numbers, of which 50 are informative."""
    y = rng.random(200 + TEST_ROW_COUNT) < 0.5
    return rng.standard_normal((len(y), 5000), np.float32) + np.outer(y, np.arange(5000) < 50) / np.float32(2), y


if __name__ == "__main__":
    generators = {"dense": generate_dense, "sparse": generate_sparse, "wide": generate_wide}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=generators)
    X, y = generators[parser.parse_args().table](np.random.default_rng(0))
    start_time = time.perf_counter()
    model = JuryClassifier(random_state=0, verbose=True).fit(X[:-TEST_ROW_COUNT], y[:-TEST_ROW_COUNT])
    seconds, error = time.perf_counter() - start_time, 1 - model.score(X[-TEST_ROW_COUNT:], y[-TEST_ROW_COUNT:])
    peak_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # in KiB on Linux
    print(f"{seconds:.0f} s, {peak_bytes / 1e9:.2f} GB at the peak of the whole process, {error:.2%} test error")
