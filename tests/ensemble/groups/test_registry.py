"""A new kind of member needs one class and one registration."""

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import CPU, keep_all_groups, make_default_classifier
from pydantic.dataclasses import dataclass

from deepjury import load
from deepjury.config.schema import STRICT
from deepjury.ensemble.groups.base import FoldJob, GroupCandidates, GroupConfig, MemberGroup
from deepjury.ensemble.groups.registry import GROUP_TYPES
from deepjury.execution.executor import Workload


@dataclass(frozen=True, config=STRICT, kw_only=True)
class CentroidGroupConfig(GroupConfig):
    kind: str = "centroids"


class CentroidGroup(MemberGroup):
    config_type = CentroidGroupConfig

    @classmethod
    def propose_configs(cls, context):
        return [CentroidGroupConfig(name="centroids", views=("scaled",), n_members=context.fold_count)]

    @classmethod
    def fit(cls, configs, context):
        workload = Workload("Centroids", compute_centroids, FoldJob.from_context(context), range(configs[0].n_members))
        results = context.executor.collect_results(workload)
        group = cls(configs[0], {"centroids": torch.stack([result["centroids"] for result in results])})
        return [GroupCandidates([group], group.predict_out_of_fold(context.data, context.splits, CPU))]

    def compute_outputs(self, x, members):
        return -(x[:, None] - self.tensors["centroids"][members.start : members.stop, None]).square().sum(3)


def compute_centroids(job, member_indices, context):
    inputs, labels, _ = job.get_training_rows(*member_indices)
    return [{"centroids": torch.tensor(np.stack([inputs[labels == k].mean(0) for k in range(job.class_count)]))}]


def test_a_registered_group_trains_saves_loads_and_exports(blobs, tmp_path, monkeypatch):
    X, y = blobs
    monkeypatch.setitem(GROUP_TYPES, "centroids", CentroidGroup)
    with keep_all_groups():
        classifier = make_default_classifier(cv=2, checkpoint_dir=tmp_path).fit(X, y)
    assert classifier.leaderboard_.loc["centroids", "error"] < 0.05
    assert classifier.plan_.groups[-1] == CentroidGroupConfig(name="centroids", views=("scaled",), n_members=2)
    classifier.save(tmp_path / "model.jury")
    loaded = load(tmp_path / "model.jury")
    assert np.array_equal(loaded.predict_members(X), classifier.predict_members(X))
    loaded.export(tmp_path / "model.onnx")
    [probabilities] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["probabilities"], {"X": X})
    np.testing.assert_allclose(probabilities, classifier.predict_proba(X), atol=1e-4)
    monkeypatch.delitem(GROUP_TYPES, "centroids")
    with pytest.raises(ValueError, match="needs a later deepjury.*centroids"):
        load(tmp_path / "model.jury")
