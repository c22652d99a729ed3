"""`deepjury demo`: train and score on bundled data."""

from deepjury.cli.models import create_estimator, train_estimator


def run_demo() -> None:
    """Train and score an ensemble on scikit-learn's bundled digits. Nothing is downloaded."""
    from deepjury.evaluation.scores import evaluate
    from deepjury.io.named_datasets import load_named

    estimator, test_set = create_estimator({}), load_named("digits", "test")
    train_estimator(estimator, load_named("digits"))
    print(*evaluate(estimator, [test_set]).describe(), sep="\n")
    errors = estimator.diversity(test_set.X, test_set.y).member_errors
    print(f"Its {len(errors)} members alone: {min(errors):.2%} to {max(errors):.2%} error")
