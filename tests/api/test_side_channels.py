"""A user's own side channels, against the mock's channel that sends every message back."""

import contextlib
import struct

import pytest

import unity_bridge
from tests.support.commands import behavior
from tests.support.optional import from_mlagents
from tests.support.running import api_train
from tests.support.tasks import Counter
from unity_bridge.envs import to_gymnasium, to_pettingzoo
from unity_bridge.mock.world import ECHO
from unity_bridge.wire.user_channels import IncomingMessage


class Echo:
    """It needs no ML-Agents."""

    channel_id = ECHO

    def __init__(self, *messages):
        self.message_queue, self.received = list(messages), []

    def on_message_received(self, msg):
        self.received.append(bytes(msg.get_raw_bytes()))


def test_train_and_evaluate_send_and_receive_and_each_new_player_is_set_up(tmp_path, caplog):
    channel = Echo(b"set up")

    class Sends(unity_bridge.Callback):
        def on_start(self, learner):
            channel.message_queue.append(b"later")

    config = {"default_settings": behavior(max_steps=300)}
    keywords = {"side_channels": [channel], "callbacks": [Sends()], "env_args": ["--fault", "crash@50"]}
    result = api_train(tmp_path, config, **keywords)
    assert channel.received == [b"set up", b"later", b"set up"]  # the last is from the restarted player
    channel = Echo(b"score")
    unity_bridge.evaluate(result.models["Scripted"], "mock:Scripted", 4, side_channels=[channel])
    assert channel.received == [b"score"]
    assert "which no trainer reads" not in caplog.text


def test_the_evaluation_player_of_a_run_is_set_up_too(tmp_path):
    config = {"default_settings": behavior(max_steps=200), "bridge": {"evaluation": {"interval": 100, "episodes": 10}}}
    api_train(tmp_path, config, side_channels=[channel := Echo(b"set up")])
    assert channel.received == [b"set up"] * 2


def test_an_adapter_sends_to_every_player_with_the_next_reset_or_step():
    channel = Echo(b"first")
    with contextlib.closing(to_gymnasium("mock:Scripted", num_envs=2, side_channels=[channel])) as env:
        assert channel.received == [b"first"] * 2
        for call in (env.reset, lambda: env.step(env.action_space.sample())):
            channel.message_queue, channel.received = [b"next"], []
            call()
            assert channel.received == [b"next"] * 2


def test_ml_agents_own_channels_work_and_their_parameters_reach_a_callback():
    def channel(module, name):
        return getattr(from_mlagents(f"mlagents_envs.side_channel.{module}"), name)

    raw = channel("raw_bytes_channel", "RawBytesChannel")(ECHO)
    parameters = channel("environment_parameters_channel", "EnvironmentParametersChannel")()
    raw.send_raw_data(b"hello")
    parameters.set_float_parameter("gravity", 2)
    with contextlib.closing(to_pettingzoo("mock:3DBall", side_channels=[raw, parameters])) as env:
        assert env.reset()[0]["3DBall_0"][6] == pytest.approx(-2 * 0.02)
        parameters.set_float_parameter("gravity", 3)
        assert env.reset(seed=5)[0]["3DBall_0"][6] == pytest.approx(-3 * 0.02)  # in a new player
    assert raw.get_and_clear_received_messages() == [b"hello"] * 2


def test_a_message_reads_as_ml_agents_own_does():
    content = struct.pack("<?ifi2fi2s", True, -7, 0.5, 2, 1, 2, 2, b"hi")
    kinds = ("bool", "int32", "float32", "float32_list", "string") * 2

    def values(message):
        return [getattr(message, f"read_{kind}")() for kind in kinds]

    assert values(IncomingMessage(content)) == [True, -7, 0.5, [1, 2], "hi", False, 0, 0, [], ""]
    hosts = from_mlagents("mlagents_envs.side_channel").IncomingMessage
    assert values(IncomingMessage(content)) == values(hosts(content))


@pytest.mark.parametrize(
    ("trainer", "env", "wrap", "expected"),
    [
        ("bridge_ppo", "mock:Scripted", lambda own: own, "must be a list"),
        ("bridge_ppo", "mock:Scripted", lambda own: [own, "log"], "holds a str.*channel_id"),
        ("bridge_ppo", "mock:Scripted", lambda own: [own, Echo()], "Two side channels have the id"),
        ("bridge_ppo", Counter, lambda own: [own], "only a Unity scene"),
        ("bridge_a3c", "mock:Scripted", lambda own: [own], "Use bridge_a2c"),
    ],
)
def test_channels_that_cannot_work_are_refused_and_keep_their_messages(tmp_path, trainer, env, wrap, expected):
    channel = Echo(b"set up")
    with pytest.raises(unity_bridge.BridgeError, match=expected):
        api_train(tmp_path, {"default_settings": {"trainer_type": trainer}}, env, side_channels=wrap(channel))
    assert channel.message_queue == [b"set up"]
    assert not (tmp_path / "results").exists()
