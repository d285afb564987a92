"""Files written by earlier versions of this package. They are never written again: a new format gets a new folder."""

import shutil
from pathlib import Path

import pytest
import torch

from tests.support import reading
from tests.support.commands import ROOT
from tests.support.experience import GOAL, VECTOR, spec_of
from tests.training.test_agents_in_runs import small
from tests.training.test_learner import trained
from tests.training.test_teams import Parameters, self_play
from unity_bridge.experience.specs import ActionSpec, SensorSpec

FIXTURES = Path(__file__).parents[1] / "fixtures"
NEW_IN_2 = ["vpg", "adhdp", "adp", "gail", "mappo", "masac"]
AGENTS = ["ppo", "vpg", "a2c", "a3c", "dqn", "ddpg", "sac", "dsac"]


def run_of(agent):
    spec = spec_of(VECTOR, GOAL, actions=ActionSpec(1, () if agent == "ddpg" else (2,)))
    settings = small(f"bridge_{agent}", **({"save_replay_buffer": True} if agent == "dqn" else {}))
    settings["network_settings"] = {
        "hidden_units": 2,
        "normalize": True,
        "memory": {"sequence_length": 2, "memory_size": 2},
    }
    return {"spec": spec, "settings": settings}


@pytest.mark.parametrize("agent", AGENTS)
def test_format_1_resumes_whole(tmp_path, agent):
    (tmp_path / "Test").mkdir()
    shutil.copy(FIXTURES / "format_1" / f"{agent}.checkpoint", tmp_path / "Test" / "checkpoint.pt")
    shutil.copy(FIXTURES / "format_1" / "dqn.npz", tmp_path / "Test" / "replay.npz")
    stored = torch.load(tmp_path / "Test" / "checkpoint.pt", weights_only=True)
    opened = trained(tmp_path, 0, resume=True, **run_of(agent))
    assert (opened.step, opened.updates) == (stored["step"], stored["updates"])
    weights = opened.agent.state_dict()
    torch.testing.assert_close({key: weights[key] for key in stored["agent"]}, stored["agent"], rtol=0, atol=0)
    assert {key.split(".")[0] for key in weights if key not in stored["agent"]} <= {"advantage_scale"}
    further = trained(tmp_path, 1, resume=True, **run_of(agent))
    assert further.step > stored["step"]
    if agent == "dqn":
        assert reading.scalars(tmp_path / "Test" / "canonical")["train/replay_size"][-1][1] == further.step


def run_2_of(agent):
    """With all that format 2 added, where the agent takes it."""
    if agent == "gail":
        return gail_run()
    spec = spec_of(VECTOR, actions=ActionSpec(1))
    settings = small(f"bridge_{agent}", **({"save_replay_buffer": True} if agent == "masac" else {}))
    return {"spec": spec, "settings": settings | {"network_settings": {"hidden_units": 2, "normalize": True}}}


def gail_run():
    demo = {"demo_path": str(ROOT / "trainer_configs" / "basic" / "large-goal.demo")}
    tiny = {"network_settings": {"hidden_units": 2, "normalize": True}}
    settings = (
        small("bridge_gail") | tiny | {"reward_signals": {"gail": demo | tiny, "rnd": tiny}, "behavioral_cloning": demo}
    )
    return {"spec": spec_of(SensorSpec("Basic", (20,)), actions=ActionSpec(0, (3,))), "settings": settings}


@pytest.mark.parametrize("agent", NEW_IN_2)
def test_format_2_resumes_whole(tmp_path, agent):
    (tmp_path / "Test").mkdir()
    shutil.copy(FIXTURES / "format_2" / f"{agent}.checkpoint", tmp_path / "Test" / "checkpoint.pt")
    shutil.copy(FIXTURES / "format_2" / "masac.npz", tmp_path / "Test" / "replay.npz")
    stored = torch.load(tmp_path / "Test" / "checkpoint.pt", weights_only=True)
    opened = trained(tmp_path, 0, resume=True, **run_2_of(agent))
    assert (opened.step, opened.updates) == (stored["step"], stored["updates"])
    assert opened.updates > 0
    for name, module in (("agent", opened.agent), ("aids", opened.aids)):
        torch.testing.assert_close(dict(module.state_dict()), stored[name], rtol=0, atol=0)
    assert trained(tmp_path, 2, resume=True, **run_2_of(agent)).updates > stored["updates"]


def test_format_2s_league_resumes(tmp_path):
    (tmp_path / "run" / "Scripted").mkdir(parents=True)
    shutil.copy(FIXTURES / "format_2" / "self_play.checkpoint", tmp_path / "run" / "Scripted" / "checkpoint.pt")
    stored = torch.load(FIXTURES / "format_2" / "self_play.checkpoint", weights_only=True)["around"]["self_play"]
    loop = self_play(tmp_path, "Scripted", 800, Parameters(teams=2), resume=True)
    state = loop.opponents["Scripted"].get_state()
    torch.testing.assert_close(state, {key: stored[key] for key in state}, rtol=0, atol=0)
    assert loop.learning_team == stored["team"] == 1


def test_a_reward_signal_may_be_dropped_or_added_on_resume(tmp_path, caplog):
    run = gail_run()
    first = trained(tmp_path, 2, **run)
    run["settings"]["reward_signals"] = {
        "extrinsic": {},
        "curiosity": {},
        "gail": run["settings"]["reward_signals"]["gail"],
    }
    again = trained(tmp_path, 0, resume=True, **run)
    assert "were gail, rnd and are now extrinsic, gail, curiosity" in caplog.text
    for before, after in (
        (first.agent.actor, again.agent.actor),
        (first.aids.rewards["gail"], again.aids.rewards["gail"]),
    ):
        torch.testing.assert_close(after.state_dict(), before.state_dict(), rtol=0, atol=0)
