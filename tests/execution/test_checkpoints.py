"""Resuming an interrupted fit."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import joblib
import lightgbm
import numpy as np
import pytest
import torch
from helpers import (
    SMALL_OPTIONS,
    get_member_weights,
    have_equal_weights,
    keep_all_groups,
    make_default_classifier,
    make_small_classifier,
    run_cli,
)
from torch import nn
from torch.nn import functional

from deepjury import load
from deepjury.estimators import fit_procedure
from deepjury.execution import checkpoints
from deepjury.execution.checkpoints import lock_checkpoint_directory
from deepjury.training import block
from deepjury.training.block import build_network

requires_posix = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


SELF_KILLING_SCRIPT = """
import os, pathlib, signal, torch
from deepjury.cli.app import main
from deepjury.execution import checkpoints
from deepjury.training.optimizer import Optimizer

torch.set_num_threads(1)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
checkpoints.MIN_SAVE_INTERVAL = checkpoints.TRAINING_TO_SAVING_RATIO = 0
event, left = os.environ["KILL"].split()
left, step, write = int(left), Optimizer.apply_gradients, pathlib.Path.write_bytes

def count_calls(kind, before_kill=lambda: None):
    global left
    left -= kind == event
    if not left:
        before_kill()
        os.kill(os.getpid(), getattr(signal, os.environ["SIGNAL"]))

Optimizer.apply_gradients = lambda *arguments: count_calls("step") or step(*arguments)
pathlib.Path.write_bytes = lambda path, data: (
    count_calls(path.suffix, lambda: write(path, data[: len(data) // 2])) or write(path, data)
)
main()
"""


@pytest.mark.parametrize(
    "parameters",
    [
        {"encoder": "dense", "denoising": "layerwise", "hidden_layer_sizes": (8, 8), "recipe": {"patience": 9}},
        {"encoder": "conv", "denoising": "joint", "hidden_layer_sizes": (4,)},
        {"encoder": "dense", "share_encoder": {"epochs": 2}, "emphasis": (0.5, 0.5), "code": "ovo"},
        {"encoder": lambda: nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Dropout(0.2))},
        {"encoder": "dense", "denoising": "layerwise", "recipe": {"precision": "bfloat16", "patience": 9}},
    ],
    ids=["layerwise", "joint", "shared", "custom", "bfloat16"],
)
@pytest.mark.parametrize("fraction", [0.3, 0.65, 0.95])
def test_an_interrupted_fit_resumes_to_the_same_weights(digits, tmp_path, step_counter, parameters, fraction):
    X, y = digits[0][:128], digits[1][:128]
    uninterrupted, total = make_small_classifier(epochs=4, **parameters).fit(X, y), step_counter.count
    step_counter.count, step_counter.interrupt_at = 0, round(fraction * total)
    with pytest.raises(KeyboardInterrupt):
        make_small_classifier(epochs=4, checkpoint_dir=tmp_path, **parameters).fit(X, y)
    resumed = make_small_classifier(epochs=4, checkpoint_dir=tmp_path, **parameters).fit(X, y)
    assert have_equal_weights(resumed, uninterrupted) and step_counter.count <= total + 4, (
        "at most an epoch is done twice"
    )


def test_a_checkpoint_of_other_data_or_settings_is_not_reused(blobs, tmp_path, step_counter):
    X, y = blobs

    def is_trained_again(*data, **changes):
        step_counter.count = 0
        make_small_classifier(checkpoint_dir=tmp_path, **{"epochs": 1} | changes).fit(*data)
        return step_counter.count > 0

    assert is_trained_again(X, y) and not is_trained_again(X, y) and not is_trained_again(X, y, random_state=None)
    assert is_trained_again(X[::-1], y) and is_trained_again(X, y[::-1]) and is_trained_again(X, y, 1 + y)
    assert (
        is_trained_again(X, y, random_state=1)
        and is_trained_again(X, y, epochs=2)
        and is_trained_again(X, y, noise={"dropout": 0.33})
    )
    assert is_trained_again(X, y, encoder=lambda: nn.LazyLinear(3)) and not is_trained_again(
        X, y, encoder=lambda: nn.LazyLinear(3)
    )
    assert is_trained_again(X, y, encoder=lambda: nn.LazyLinear(3, bias=False))
    for file in tmp_path.glob("*.block"):
        file.write_bytes(file.read_bytes()[:-4])
    with pytest.warns(UserWarning, match="damaged"):
        assert is_trained_again(X, y)


def test_the_lock_excludes_an_identical_fit_and_deletion_keeps_user_files(blobs, tmp_path):
    (tmp_path / "notes.block").write_text("user data")
    classifier = make_small_classifier(checkpoint_dir=tmp_path)
    with mock.patch.object(fit_procedure, "lock_checkpoint_directory", wraps=lock_checkpoint_directory) as lock:
        classifier.fit(*blobs)
    with lock_checkpoint_directory(*lock.call_args.args):
        with pytest.raises(ValueError, match="another run is using"):
            classifier.fit(*blobs)
        checkpoints.delete_checkpoints(tmp_path)
        assert len(list(tmp_path.glob("*.block"))) > 1
    checkpoints.delete_checkpoints(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["notes.block"]


@requires_posix
def test_a_repeatedly_killed_fit_equals_an_uninterrupted_one(tmp_path):
    command = ["fit", "digits", *SMALL_OPTIONS, "--epochs", "3", "--device", "cpu", "-o"]
    assert run_cli(*command, tmp_path / "unbroken.jury").status == 0
    model = tmp_path / "killed.jury"

    def run_until_killed(event, name="SIGKILL"):
        environment = os.environ | {"KILL": event, "SIGNAL": name}
        return subprocess.run(
            [sys.executable, "-c", SELF_KILLING_SCRIPT, *command, model],
            env=environment,
            capture_output=True,
            text=True,
        )

    stopped = run_until_killed("step 60", "SIGINT")
    assert stopped.returncode == 130 and "run the same command to resume" in stopped.stderr
    assert "Traceback" not in stopped.stderr
    for event in ("step 60", ".epoch 3", ".block 1", ".jury 1"):
        assert run_until_killed(event).returncode == -signal.SIGKILL and not model.exists()
    assert run_until_killed("step 1").returncode == 0, "training had finished before the last kill"
    assert have_equal_weights(load(model), load(tmp_path / "unbroken.jury"))
    assert not Path(f"{model}.checkpoint").exists()


@pytest.mark.parametrize(("suffix", "interrupt_at"), [(".block", None), (".epoch", 30)])
def test_a_file_with_a_zeroed_payload_is_retrained(blobs, tmp_path, step_counter, suffix, interrupt_at):
    expected, classifier = make_small_classifier().fit(*blobs), make_small_classifier(checkpoint_dir=tmp_path)
    step_counter.count, step_counter.interrupt_at = 0, interrupt_at
    with contextlib.suppress(KeyboardInterrupt):
        classifier.fit(*blobs)
    [path] = tmp_path.glob(f"*{suffix}")
    content = path.read_bytes()
    header_size = 8 + int.from_bytes(content[:8], "little")
    path.write_bytes(content[:header_size].ljust(len(content), b"\0"))
    with pytest.warns(UserWarning, match="is damaged; its members are trained again"):
        assert have_equal_weights(classifier.fit(*blobs), expected)


class FunctionalDropout(nn.Module):
    """Its repr does not show its rate."""

    def __init__(self, rate):
        super().__init__()
        self.rate = rate

    def forward(self, x):
        return functional.dropout(x, self.rate, self.training)


@pytest.mark.parametrize("dropout_type", [nn.Dropout, FunctionalDropout])
def test_a_changed_dropout_rate_of_a_custom_encoder_is_retrained(blobs, tmp_path, step_counter, dropout_type):
    def count_steps(rate):
        step_counter.count = 0
        make_small_classifier(
            encoder=lambda: nn.Sequential(nn.LazyLinear(4), dropout_type(rate)), epochs=1, checkpoint_dir=tmp_path
        ).fit(*blobs)
        return step_counter.count

    assert [count_steps(rate) for rate in (0.1, 0.1, 0.5)] == [24, 0, 24]


def test_finished_members_are_kept_with_more_members_or_another_n_jobs(blobs, tmp_path, monkeypatch):
    first = make_small_classifier(checkpoint_dir=tmp_path).fit(*blobs)
    monkeypatch.setattr(block, "build_network", spy := mock.Mock(wraps=build_network))
    with joblib.parallel_config(backend="threading"):
        larger = make_small_classifier(n_members=5, n_jobs=2, checkpoint_dir=tmp_path).fit(*blobs)
    assert sorted(spec.member_index for call in spy.call_args_list for spec in call.args[1]) == [3, 4]
    assert torch.equal(get_member_weights(larger)["head.weight"][:3], get_member_weights(first)["head.weight"])


def test_a_multi_group_fit_resumes_without_repeating_a_group(
    mixed_table, multi_group_classifier, tmp_path, step_counter
):
    classifier, step_counter.interrupt_at = make_default_classifier(checkpoint_dir=tmp_path), 10
    with pytest.raises(KeyboardInterrupt):
        classifier.fit(*mixed_table)
    with keep_all_groups(), mock.patch.object(lightgbm, "Booster", side_effect=AssertionError("trained again")):
        actual = classifier.fit(*mixed_table).predict_proba(mixed_table[0])
        assert np.array_equal(actual, multi_group_classifier.predict_proba(mixed_table[0]))
        step_counter.count = 0
        assert np.array_equal(classifier.fit(*mixed_table).predict_proba(mixed_table[0]), actual)
    assert step_counter.count == 0


def test_a_verbose_fit_reports_the_restored_members(blobs, tmp_path, capsys):
    make_small_classifier(checkpoint_dir=tmp_path, verbose=True).fit(*blobs)
    assert "restored" not in capsys.readouterr().err
    make_small_classifier(n_members=5, checkpoint_dir=tmp_path, verbose=True).fit(*blobs)
    assert "Members: 3 of 5 restored from checkpoints" in capsys.readouterr().err
