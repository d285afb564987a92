import json

import gymnasium
import numpy as np
import pytest
from PIL import Image

from tests.export.test_export import opinionated_actor
from tests.support.experience import spec_of
from unity_bridge.api.ranking import Entry, rank
from unity_bridge.cli.main import main
from unity_bridge.experience.specs import ActionSpec, SensorSpec
from unity_bridge.export.exporter import export_onnx


def play(tmp_path, capsys, size, actions, *arguments):
    path = tmp_path / "model.onnx"
    path.write_bytes(export_onnx(opinionated_actor(spec_of(SensorSpec("v", (size,)), actions=actions))))
    main(["eval", str(path), "--json", *arguments])
    return json.loads(capsys.readouterr().out)


def test_episodes_that_end_first_are_not_over_counted(tmp_path, capsys):
    # Half of the forty agents have episodes of 4 decisions and half of 8. The first forty to end would average 4 to 6.
    arguments = ["--env", "mock:Scripted", "--episodes", "40", "--deterministic", "--env-args", "--agents", "40"]
    report = play(tmp_path, capsys, 2, ActionSpec(1, (2,)), *arguments)
    assert (report["episodes"], report["mean_length"], report["mean_reward"]) == (40, 6, 1.5)
    assert 1 < report["interval"][0] < 1.5 < report["interval"][1] < 2


class WearsOut(gymnasium.Env):
    """Each episode pays less than the one before, whatever the agent does."""

    observation_space, action_space, pay = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2), 0

    def reset(self, *, seed=None, options=None):
        return np.float32([0]), {}

    def step(self, action):
        self.pay -= 1
        return np.float32([0]), self.pay, True, False, {}


def test_a_models_score_does_not_depend_on_those_that_were_ranked_before_it():
    keywords = {"env": WearsOut, "episodes": 3, "deterministic": False, "behavior": None, "max_length": 10}
    assert [each.report.mean_reward for each in rank([Entry("random", None)] * 3, keywords)] == [-2, -2, -2]


def test_a_model_that_does_not_fit_is_named_with_both_shapes(tmp_path, capsys):
    with pytest.raises(SystemExit, match=r"'Basic'.*sensor 'Basic' \[20\].*obs_0 is \[8\].*\[3\].*2 continuous"):
        play(tmp_path, capsys, 8, ActionSpec(2), "--env", "mock:Basic")


def test_a_late_behaviour_is_waited_for_by_name(tmp_path, capsys):
    report = play(tmp_path, capsys, 3, ActionSpec(0, (3,)), "--env", "mock:Harbor", "--behavior", "Crane")
    assert report["behavior"] == "Crane"
    assert 2 < report["mean_length"] < 6


def test_an_endless_episode_is_given_up(tmp_path, capsys):
    with pytest.raises(SystemExit, match="Max Step"):
        play(tmp_path, capsys, 2, ActionSpec(1, (2,)), "--env", "mock:Scripted", "--max-length", "5")


@pytest.mark.usefixtures("player_processes")
def test_a_video_shows_the_game_as_it_moves(tmp_path, capsys):
    path = tmp_path / "new folder" / "卡丁车.GIF"
    main(
        ["eval", "random", "--env", "mock:kart", "--episodes", "2", "--video", str(path), "--env-args", "--agents", "2"]
    )
    with Image.open(path) as video:
        first = np.array(video.convert("RGB"))
        video.seek(100)
        moved = (np.array(video.convert("RGB")) != first).any(axis=2)
    assert first.shape[1] > 1.5 * first.shape[0]  # The two arenas lie side by side.
    assert 0 < moved.mean() < 0.01  # The karts have moved, and the tracks have not.


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--env", "mock:3DBall", "--video", "a.gif"], "draws these mock scenes only: PushBlock"),
        (["--video", "a.gif"], "play it in the Editor"),
        (["--env", "mock:Kart", "--video", "a.mp4"], "must end in .gif"),
    ],
)
def test_a_video_that_cannot_be_made_is_refused_before_any_play(arguments, message):
    with pytest.raises(SystemExit, match=message):
        main(["eval", "random", *arguments])
