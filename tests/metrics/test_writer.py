import math
import subprocess
import sys

import pytest
import torch

from tests.support import reading
from unity_bridge.metrics import MetricsContractError, MetricWriter, schema


def test_scalars_and_histograms_reach_tensorboard(tmp_path):
    with MetricWriter(log_dir=tmp_path) as writer:
        writer.add_scalar(schema.LOSS_ACTOR, torch.tensor(0.5, requires_grad=True), 10)
        writer.add_scalar(schema.LOSS_ACTOR, 0.25, 10)
        writer.add_scalar("loss/actor/worker_3", 2, 20)
        writer.add_histogram("weights/actor/layer.weight", torch.arange(4.0, requires_grad=True), 20)
        writer.add_histogram("grads/q1/bias", [1e20, 1e20], 20)
    assert reading.scalars(tmp_path) == {"loss/actor": [(10, 0.5), (10, 0.25)], "loss/actor/worker_3": [(20, 2)]}
    ((step, histogram),) = reading.histograms(tmp_path)["weights/actor/layer.weight"]
    assert (step, histogram.num, histogram.sum, histogram.max) == (20, 4, 6, 3)


def test_an_unknown_tag_suggests_the_nearest():
    with pytest.raises(ValueError, match="Did you mean 'rollout/episode_reward'"):
        MetricWriter().add_scalar("rollout/episode_rewrad", 1, 0)
    with pytest.raises(ValueError, match="weights/<group>"):
        MetricWriter().add_histogram("weights/encoder/w", [1], 0)


def test_without_strict_any_tag_is_written(tmp_path):
    with MetricWriter(tmp_path, strict=False) as writer:
        writer.add_scalar("Anything", 1, 0)
    assert "Anything" in reading.scalars(tmp_path)


def test_non_finite_values_are_counted_and_left_out_with_one_warning(tmp_path, caplog):
    with MetricWriter(tmp_path) as writer:
        for step, value in enumerate([math.nan, 1.0, math.inf, 1e300]):
            writer.add_scalar(schema.LOSS_ACTOR, value, step)
        writer.add_histogram("grads/actor/w", [math.nan, 2.0], 5)
    assert reading.scalars(tmp_path) == {"loss/actor": [(1, 1.0)]}
    assert writer.non_finite == {"loss/actor": 3, "grads/actor/w": 1}
    assert len(caplog.records) == 1


def test_the_contract_lists_what_is_missing():
    writer = MetricWriter(algo="ppo")
    writer.log_episode(reward=1, length=2, env_step=3)
    writer.add_scalar(schema.TRAIN_LR, math.nan, 3)
    with pytest.raises(MetricsContractError, match=r"never wrote train/updates, train/lr\."):
        writer.assert_contract_satisfied()
    writer.add_scalar(schema.TRAIN_LR, 1, 3)
    writer.add_scalar("train/updates/worker_0", 1, 3)
    writer.assert_contract_satisfied()
    writer.add_scalar(schema.EVAL_EPISODE_REWARD, 1, 3)
    with pytest.raises(AssertionError, match="eval/episode_length"):
        writer.assert_contract_satisfied()


def test_a_script_that_never_closes_loses_nothing_and_never_touches_wandb(tmp_path):
    script = (
        "import sys; from unity_bridge.metrics import MetricWriter\n"
        "MetricWriter('log').add_scalar('train/lr', 1, 7)\n"
        "assert not {'wandb', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert [path.name for path in tmp_path.iterdir()] == ["log"]
    assert reading.scalars(tmp_path / "log") == {"train/lr": [(7, 1)]}
