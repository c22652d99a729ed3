"""Bagged dense networks in each library, with the same sizes, rows, batches, epochs, and Adam.

Each function fits, and returns a function from rows to probabilities.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import torch
from sklearn.ensemble import BaggingClassifier
from sklearn.multiclass import OneVsOneClassifier
from sklearn.neural_network import MLPClassifier
from torch import nn

from deepjury import JuryClassifier, Noise, Recipe
from deepjury.devices import resolve_compute_dtype, resolve_device

BATCH_SIZE, DEVICE = 256, resolve_device("auto")
BFLOAT16 = resolve_compute_dtype("auto", DEVICE) == torch.bfloat16


@dataclass(frozen=True)
class Workload:
    X: np.ndarray
    y: np.ndarray
    member_count: int
    sizes: tuple[int, ...]
    epochs: int
    learning_rate: float = 1e-3
    matched_epochs: int = 1
    """The fewest epochs at which deepjury's defaults reach TorchEnsemble's validation error."""

    def build_network(self) -> nn.Module:
        layers = [part for pair in itertools.pairwise(self.sizes) for part in (nn.Linear(*pair), nn.ReLU())]
        return nn.Sequential(*layers[:-1])

    def build_mlp(self) -> MLPClassifier:
        settings = {"batch_size": BATCH_SIZE, "learning_rate_init": self.learning_rate, "alpha": 0, "tol": 0}
        return MLPClassifier(self.sizes[1:-1], max_iter=self.epochs, **settings)

    def count_operations(self) -> int:
        """Count the operations of all matrix products: three for each layer, less the gradient of the input."""
        products = [n_in * n_out for n_in, n_out in itertools.pairwise(self.sizes)]
        return 2 * (3 * sum(products) - products[0]) * len(self.X) * self.epochs * self.member_count


def fit_deepjury(workload: Workload, n_jobs: int, **overrides):
    # As images, the columns reach the networks one to one, as they do for the peers.
    images = {"encoder": "dense", "image_shape": (2, workload.sizes[0] // 2)}
    unregularized = {"denoising": None, "distortion": None, "noise": Noise(), "recipe": Recipe(schedule="constant")}
    training = {
        "epochs": workload.epochs,
        "batch_size": BATCH_SIZE,
        "learning_rate": workload.learning_rate,
        "bootstrap": 1.0,
    }
    parameters = images | unregularized | training | {"hidden_layer_sizes": workload.sizes[1:-1]}
    return (
        JuryClassifier(workload.member_count, n_jobs=n_jobs, **parameters | overrides)
        .fit(workload.X, workload.y)
        .predict_proba
    )


def fit_deepjury_defaults(workload: Workload, n_jobs: int):
    """A plain array, with only the sizes and epochs given. This includes the default preparation and noise."""
    classifier = JuryClassifier(workload.member_count, hidden_layer_sizes=workload.sizes[1:-1], epochs=workload.epochs)
    return classifier.fit(workload.X, workload.y).predict_proba


def fit_deepjury_defaults_matched(workload: Workload, n_jobs: int):
    """The same with `matched_epochs`."""
    return fit_deepjury_defaults(replace(workload, epochs=workload.matched_epochs), n_jobs)


def fit_deepjury_float32(workload: Workload, n_jobs: int):
    return fit_deepjury(workload, n_jobs, recipe=Recipe(schedule="constant", precision="float32"))


def fit_torchensemble(workload: Workload, n_jobs: int):
    import torchensemble

    ensemble = torchensemble.BaggingClassifier(
        workload.build_network(), workload.member_count, cuda=DEVICE.type == "cuda", n_jobs=n_jobs
    )
    ensemble.set_optimizer("Adam", lr=workload.learning_rate)
    rows = torch.utils.data.TensorDataset(torch.from_numpy(workload.X), torch.from_numpy(workload.y))
    loader = torch.utils.data.DataLoader(rows, BATCH_SIZE, shuffle=True)
    ensemble.fit(loader, workload.epochs, log_interval=10**9, save_model=False)
    return lambda rows: ensemble.predict(rows).numpy()


def fit_scikit_learn(workload: Workload, n_jobs: int):
    return (
        BaggingClassifier(workload.build_mlp(), workload.member_count, n_jobs=n_jobs)
        .fit(workload.X, workload.y)
        .predict_proba
    )


def fit_skorch(workload: Workload, n_jobs: int):
    from skorch import NeuralNetClassifier

    member = NeuralNetClassifier(
        workload.build_network,
        criterion=nn.CrossEntropyLoss,
        optimizer=torch.optim.Adam,
        lr=workload.learning_rate,
        max_epochs=workload.epochs,
        batch_size=BATCH_SIZE,
        train_split=None,
        device=DEVICE.type,
        verbose=0,
        iterator_train__shuffle=True,
    )
    return BaggingClassifier(member, workload.member_count, n_jobs=n_jobs).fit(workload.X, workload.y).predict_proba


def fit_torch_loop(workload: Workload, n_jobs: int):
    X, y = torch.from_numpy(workload.X).to(DEVICE), torch.from_numpy(workload.y).to(DEVICE)
    networks = [workload.build_network().to(DEVICE) for _ in range(workload.member_count)]
    for member in networks:
        optimizer = torch.optim.Adam(member.parameters(), workload.learning_rate, fused=True)
        sample = torch.randint(len(X), (len(X),), device=DEVICE)
        for _ in range(workload.epochs):
            for rows in sample[torch.randperm(len(X), device=DEVICE)].split(BATCH_SIZE):
                with torch.autocast(DEVICE.type, torch.bfloat16, BFLOAT16):
                    loss = nn.functional.cross_entropy(member(X[rows]), y[rows])
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()

    @torch.no_grad()
    def predict(rows):
        chunks = torch.from_numpy(rows).to(DEVICE).split(1024)
        return torch.cat([sum(m(x).softmax(1) for m in networks) / len(networks) for x in chunks]).cpu().numpy()

    return predict


def fit_scikit_learn_ovo(workload: Workload, n_jobs: int):
    bagged = BaggingClassifier(OneVsOneClassifier(workload.build_mlp()), workload.member_count, n_jobs=n_jobs)
    return bagged.fit(workload.X, workload.y).predict_proba


def fit_deepjury_ovo(workload: Workload, n_jobs: int):
    return fit_deepjury(workload, n_jobs, code="ovo")


def fit_deepjury_ovo_short(workload: Workload, n_jobs: int):
    """With a decaying learning rate, two thirds of the epochs matched the peer's validation error."""
    return fit_deepjury(replace(workload, epochs=round(2 / 3 * workload.epochs)), n_jobs, code="ovo", recipe=Recipe())
