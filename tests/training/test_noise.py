"""Precomputed noise."""

import pytest
import torch
from helpers import make_noise


def test_the_three_kinds_of_corruption_and_dropout():
    x = torch.full((1, 300, 300), 0.5)
    fractions = {"masking": {0: 0.2, 0.5: 0.8}, "salt-and-pepper": {0: 0.1, 0.5: 0.8, 1: 0.1}}
    for kind, expected in fractions.items():
        values, counts = make_noise().corrupt_inputs(x, kind, 0.2).unique(return_counts=True)
        assert dict(zip(values.tolist(), (counts / x.numel()).tolist(), strict=True)) == pytest.approx(
            expected, abs=0.01
        )
    noisy, dropped = make_noise().corrupt_inputs(x, "gaussian", 0.2), make_noise().apply_dropout(x, 0.2)
    assert [noisy.mean(), noisy.std(), dropped.mean(), (dropped == 0).float().mean()] == pytest.approx(
        [0.5, 0.2, 0.5, 0.2], abs=0.01
    )


def test_noise_differs_between_members_and_between_reads():
    noise = make_noise(5, 90_000)
    reads = torch.cat([noise.sample_values("normal", (2, 50_000)), noise.sample_values("normal", (2, 50_000))])
    assert (torch.corrcoef(reads) - torch.eye(4)).abs().max() < 0.02
