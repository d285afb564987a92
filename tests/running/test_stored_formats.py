"""Files written by earlier versions of this package. They are never written again: a new format gets a new folder."""

import copy
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.agents.probes import value_of
from tests.running.test_agents_in_runs import small
from tests.running.test_evaluation_and_stopping import evaluated
from tests.running.test_learner import trained
from tests.running.test_teams import self_play
from tests.support import reading
from tests.support.commands import ROOT
from tests.support.experience import GOAL, VECTOR, random_observations, spec_of
from tests.support.running import Parameters, api_train
from tests.support.tasks import Quiz
from unity_bridge import BridgeError, Callback, load_actor
from unity_bridge.checkpoints.weights import under
from unity_bridge.config.document import dump_yaml
from unity_bridge.diagnosis.record import read_record, record_path
from unity_bridge.experience.specs import ActionSpec, SensorSpec
from unity_bridge.experience.turns import TurnReplay
from unity_bridge.export.onnx_model import OnnxModel
from unity_bridge.running import auto_rules

FIXTURES = Path(__file__).parents[1] / "fixtures"
NEW_IN_2 = ["vpg", "adhdp", "adp", "gail", "mappo", "masac"]
NEW_IN_3 = ["ppo", "dqn", "sac", "adp", "auto"]
NEW_IN_4 = ["ppo", "dqn", "auto"]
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


def put(folder, fixture, name="checkpoint.pt"):
    (folder / "Test").mkdir(exist_ok=True)
    return shutil.copy(FIXTURES / fixture, folder / "Test" / name)


def assert_resumes_whole(folder, fixture, run):
    """Every stored tensor is there as it was, and training goes on from it. Returns the Learner that went on."""
    stored = torch.load(put(folder, fixture), weights_only=True)
    opened = trained(folder, 0, resume=True, **run)
    assert (opened.step, opened.updates) == (stored["step"], stored["updates"])
    may_be_added = {"advantage_scale", "value_scale", "kl_control"} if stored["format"] < 3 else set()
    for name, module in (("agent", opened.agent), ("aids", opened.auxiliaries)):
        weights, kept = module.state_dict(), stored.get(name, {})
        if stored["trainer_type"] == "bridge_a3c" and may_be_added:
            for each in (weights, kept):  # it was stored blank, and now says that there are values to keep
                each.pop("critic.scale._extra_state", None)
        torch.testing.assert_close({key: weights[key] for key in kept}, dict(kept), rtol=0, atol=0)
        assert all(may_be_added & set(key.split(".")) for key in weights if key not in kept)
    alone = load_actor(FIXTURES / fixture)
    assert alone.spec.layout() == opened.spec.layout()
    torch.testing.assert_close(alone.state_dict(), opened.agent.actor.state_dict(), rtol=0, atol=0)
    further = trained(folder, 2, resume=True, **run)
    assert further.step > stored["step"]
    assert further.updates > stored["updates"] or further.agent.asynchronous
    return further


@pytest.mark.parametrize("agent", AGENTS)
def test_format_1_resumes_whole(tmp_path, agent):
    put(tmp_path, "format_1/dqn.npz", "replay.npz")
    further = assert_resumes_whole(tmp_path, f"format_1/{agent}.checkpoint", run_of(agent))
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
    put(tmp_path, "format_2/masac.npz", "replay.npz")
    assert_resumes_whole(tmp_path, f"format_2/{agent}.checkpoint", run_2_of(agent))


def test_format_2s_league_resumes(tmp_path):
    (tmp_path / "run" / "Scripted").mkdir(parents=True)
    shutil.copy(FIXTURES / "format_2" / "self_play.checkpoint", tmp_path / "run" / "Scripted" / "checkpoint.pt")
    stored = torch.load(FIXTURES / "format_2" / "self_play.checkpoint", weights_only=True)["around"]["self_play"]
    loop = self_play(tmp_path, "Scripted", 800, Parameters(teams=2), resume=True)
    state = loop.opponents["Scripted"].get_state()
    expected = {key: stored[key] for key in ("elo", "snapshot_at")} | {"sides": {}}
    expected["pool"] = [each | {"step": 0, "score": 0.5} for each in stored["pool"]]
    torch.testing.assert_close(state, expected, rtol=0, atol=0)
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
        (first.auxiliaries.rewards["gail"], again.auxiliaries.rewards["gail"]),
    ):
        torch.testing.assert_close(after.state_dict(), before.state_dict(), rtol=0, atol=0)


def senses_run(agent):
    """A camera and entities. SAC's also has a learned reward with a critic of its own."""
    camera, entities = SensorSpec("camera", (1, 20, 20), "image"), SensorSpec("buffer", (3, 2), "entities")
    network = {"hidden_units": 2, "normalize": True, "vis_encode_type": "fully_connected"}
    settings = small(f"bridge_{agent}") | {"network_settings": network, "summary_freq": 100}
    if agent == "sac":
        settings["reward_signals"] = {"extrinsic": {}, "rnd": {"network_settings": dict(network)}}
    else:
        settings["hyperparameters"]["shared_critic"], network["vis_encode_type"] = True, "simple"
    return {"spec": spec_of(camera, entities, VECTOR, actions=ActionSpec(1, (2,))), "settings": settings}


@pytest.mark.parametrize("agent", ["ppo", "sac"])
def test_a_camera_and_entities_resume_whole_and_start_another_run(tmp_path, agent):
    assert_resumes_whole(tmp_path, f"format_2/{agent}_senses.checkpoint", run := senses_run(agent))
    stored = torch.load(put(tmp_path, f"format_2/{agent}_senses.checkpoint"), weights_only=True)["agent"]
    started = trained(tmp_path / "new", 0, initialize_from=tmp_path, **run)
    # Such a checkpoint does not tell how large its rewards were, so the critic's scale is measured anew.
    carried = {key: x for key, x in under("critic", stored).items() if not key.startswith("scale.")}
    torch.testing.assert_close(
        {key: started.agent.critic.state_dict()[key] for key in carried}, carried, rtol=0, atol=0
    )


@pytest.mark.parametrize("agent", NEW_IN_3)
def test_format_3_resumes_whole(tmp_path, agent):
    assert_resumes_whole(tmp_path, f"format_3/{agent}.checkpoint", run_2_of(agent))


@pytest.mark.parametrize("fixture", ["format_2/adhdp", "format_2/adp", "format_2/masac", "format_1/a3c"])
def test_an_older_critic_keeps_its_values_when_it_gets_a_unit(tmp_path, fixture):
    name = fixture.split("/")[1]
    put(tmp_path, f"{fixture}.checkpoint")
    agent = trained(tmp_path, 0, resume=True, **(run_of if name == "a3c" else run_2_of)(name)).agent
    observations = random_observations(agent.blueprint.spec, 5, np.random.default_rng(0), agent.actor.state_size)
    before = value_of(agent, observations)
    if name == "a3c":
        agent.critic.rescale(np.float32([[100], [300]]))
    else:
        assert agent.value_scale.unit == 1
        agent.value_scale.follow(torch.tensor([100.0, 300]), torch.zeros(2))
        assert agent.value_scale.unit > 100
    assert np.abs(before).max() > 5e-4
    assert value_of(agent, observations) == pytest.approx(before, abs=1e-4)


def test_an_older_best_model_keeps_its_rank_and_now_plays_as_it_was_scored(tmp_path, caplog):
    put(tmp_path, "format_2/after_best.checkpoint")
    put(tmp_path, "format_2/best.checkpoint", "Test-best.pt")
    old = OnnxModel(put(tmp_path, "format_2/best.model", "../Test-best.onnx").read_bytes())
    evaluated(tmp_path, [[1.9] * 10], holder=[2] * 10, resume=True)
    assert "Test-best.onnx. It scored at least 2 in evaluation at step 200." in caplog.text
    observations = random_observations(spec_of(), 50, np.random.default_rng(0))
    played = OnnxModel((tmp_path / "Test-best.onnx").read_bytes()).act(spec_of(), observations)[0]
    torch.testing.assert_close(played, old.act(spec_of(), observations, deterministic=True)[0])


@pytest.mark.parametrize("agent", NEW_IN_4)
def test_format_4_resumes_whole_and_names_its_sensors(tmp_path, agent):
    assert_resumes_whole(tmp_path, f"format_4/{agent}.checkpoint", run := run_4_of(agent))
    assert load_actor(FIXTURES / "format_4" / f"{agent}.checkpoint").spec == run["spec"]


def run_4_of(agent):
    if agent == "ppo":
        return run_of("ppo")
    run = run_2_of(agent)
    run["settings"]["hyperparameters"] |= {"action_bins": 3} if agent == "dqn" else {}
    return run


def searching_run(agent):
    """PPO has the layers that come with memory, and bridge_auto has layer-normalised critics."""
    run, searches = run_of("ppo") if agent == "ppo" else run_2_of(agent), {"search_for_reward": True}
    run["settings"].get("overrides", run["settings"])["hyperparameters"] |= searches | {"search_finds": 10_000}
    run["settings"].get("overrides", {}).update(network_settings={"hidden_units": 2})
    return run


@pytest.mark.parametrize("agent", ["ppo", "auto"])
def test_format_4s_unfinished_search_and_normalised_layers_resume_whole(tmp_path, agent):
    further = assert_resumes_whole(tmp_path, f"format_4/{agent}_searching.checkpoint", searching_run(agent)).agent
    assert 0 < further.search.strength < 1
    assert further.actor.network.memory_skip if agent == "ppo" else further.settings.critic_norm == "layer"


@pytest.mark.parametrize("version", [3, 4])
def test_a_stored_best_model_keeps_its_place_until_it_is_beaten(tmp_path, caplog, version):
    put(tmp_path, "format_2/after_best.checkpoint")
    stored = torch.load(put(tmp_path, f"format_{version}/best.checkpoint", "Test-best.pt"), weights_only=True)
    evaluated(tmp_path, [[1.9] * 10], holder=[2] * 10, resume=True)
    assert "Test-best.onnx. It scored 2 in evaluation at step 200." in caplog.text
    kept = load_actor(tmp_path / "Test" / "Test-best.pt").state_dict()
    torch.testing.assert_close(dict(kept), under("actor", stored["agent"]), rtol=0, atol=0)
    evaluated(tmp_path, [[2.1] * 10], holder=[2] * 10, resume=True)
    assert "It scored 2.1 in evaluation" in caplog.text


def test_an_older_actor_that_a_hyperparameter_shaped_loads_with_its_runs_settings(tmp_path):
    stored = torch.load(FIXTURES / "format_4" / "dqn.checkpoint", weights_only=True)
    (tmp_path / "Test").mkdir()
    torch.save(stored | {"format": 3, "spec": None, "settings": None}, path := tmp_path / "Test" / "checkpoint.pt")
    with pytest.raises(BridgeError, match="does not fit"):
        load_actor(path)
    (tmp_path / "configuration.yaml").write_text(dump_yaml({"behaviors": {"Test": stored["settings"]}}), "utf-8")
    torch.testing.assert_close(dict(load_actor(path).state_dict()), under("actor", stored["agent"]), rtol=0, atol=0)


def quiz_run(folder, steps, game=Quiz, **keywords):
    """bridge_auto under self-play on a turn-based game, for which it chooses a DQN that plays both sides."""
    own = {
        "save_replay_buffer": True,
        "buffer_size": 100,
        "buffer_init_steps": 20,
        "steps_per_update": 20,
        "batch_size": 8,
    }
    settings = {"trainer_type": "bridge_auto", "max_steps": steps, "summary_freq": 200}
    settings["overrides"] = {"hyperparameters": own, "network_settings": {"hidden_units": 2, "num_layers": 1}}
    settings["self_play"] = {"save_steps": 200, "window": 3}
    return api_train(folder, {"default_settings": settings}, game, num_envs=1, seed=0, **keywords).folder / "player"


@pytest.fixture
def stored_quiz(tmp_path):
    """The files that `quiz_run` left at step 2200, put back in their places. Gives the checkpoint's content."""
    folder = tmp_path / "results" / "run" / "player"
    record_path(folder).parent.mkdir(parents=True)
    shutil.copy(FIXTURES / "diagnosis_2_self_play.json", record_path(folder))
    shutil.copy(FIXTURES / "format_4" / "both_sides.npz", folder / "replay.npz")
    checkpoint = shutil.copy(FIXTURES / "format_4" / "self_play.checkpoint", folder / "checkpoint.pt")
    return torch.load(checkpoint, weights_only=True)


def test_format_4s_choice_pool_ratings_and_linked_replay_resume_whole(tmp_path, stored_quiz, monkeypatch):
    class Opened(Callback):
        def on_start(self, learner):
            torch.testing.assert_close(learner.agent.state_dict(), stored_quiz["agent"], rtol=0, atol=0)
            self.replay = copy.deepcopy(learner.updater._replay.get_state())

    monkeypatch.setattr(auto_rules, "method_for", lambda *_: ("ppo", "a later version would choose it"))
    record = read_record(tmp_path / "results" / "run" / "player")
    folder = quiz_run(tmp_path, 2201, resume=True, callbacks=[opened := Opened()])
    with np.load(FIXTURES / "format_4" / "both_sides.npz") as replay:
        assert replay["reply_count"].any()
        np.testing.assert_equal(opened.replay, {name: replay[name] for name in replay if name != "format"})

    before, after = stored_quiz["around"], torch.load(folder / "checkpoint.pt", weights_only=True)["around"]
    assert after["auto"]["method"] == "dqn"
    assert after["auto"]["values"].items() >= before["auto"]["values"].items()
    assert len(before["self_play"]["pool"]) == 3
    # Of the pool, the oldest and the newest are still there, beside the snapshot that was due at step 2200.
    for place in (0, -1):
        old = before["self_play"]["pool"][place]
        (kept,) = (each for each in after["self_play"]["pool"] if each["step"] == old["step"])
        torch.testing.assert_close(kept, old, rtol=0, atol=0)
    assert [after["self_play"][key] for key in ("elo", "team")] == [before["self_play"][key] for key in ("elo", "team")]
    tallies, snapshots = (before["yardstick"][key] for key in ("tallies", "snapshots"))
    assert after["yardstick"]["tallies"][: len(tallies)] == tallies != []
    weights = [[each["model"]["weights"] for each in own] for own in (after["yardstick"]["snapshots"], snapshots)]
    torch.testing.assert_close(weights[0][: len(snapshots)], weights[1], rtol=0, atol=0)
    assert read_record(folder).baseline == record.baseline and record.baseline.rewards


@pytest.mark.parametrize("prize", [1.0, 100.0])
def test_format_4s_profile_tells_whether_the_scene_has_changed(tmp_path, stored_quiz, prize):
    folder = quiz_run(tmp_path, 3000, type("Quiz", (Quiz,), {"prizes": (prize, -prize)}), resume=True)
    assert ("scene-changed" in [each.code for each in read_record(folder).findings]) == (prize != 1)
    assert torch.load(folder / "checkpoint.pt", weights_only=True)["updates"] > stored_quiz["updates"]


def test_a_replay_without_links_opens_whole_for_both_sides():
    with np.load(FIXTURES / "format_1" / "dqn.npz") as saved:
        replay = TurnReplay(run_of("dqn")["spec"], 1000, 2, None)
        replay.set_state(dict(saved))
        np.testing.assert_array_equal(replay.get_state()["reward"], saved["reward"])
    assert not len(replay.replies(replay.sample(50, np.random.default_rng(0), 1.0).slots).move)
