"""Our messages, side channels and converter agree with ML-Agents' own."""

import copy

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from mlagents.plugins.trainer_type import register_trainer_plugins
from mlagents.trainers import upgrade_config
from mlagents_envs.communicator_objects import command_pb2, observation_pb2, unity_to_external_pb2
from mlagents_envs.communicator_objects.agent_info_action_pair_pb2 import AgentInfoActionPairProto
from mlagents_envs.communicator_objects.demonstration_meta_pb2 import DemonstrationMetaProto
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.side_channel.engine_configuration_channel import EngineConfig, EngineConfigurationChannel
from mlagents_envs.side_channel.side_channel_manager import SideChannelManager

from unity_bridge.config.upgrading import upgraded
from unity_bridge.host import patches
from unity_bridge.host.sections import hosts_options
from unity_bridge.protocol import messages
from unity_bridge.wire.codec import PROTOCOL
from unity_bridge.wire.side_channels import Engine

INT32 = st.integers(-(2**31), 2**31 - 1)


def layout(message):
    def kind(field):
        if field.message_type:
            return field.message_type.GetOptions().map_entry, layout(field.message_type)
        return field.TYPE_INT32 if field.enum_type else field.type

    return {
        x.name: (x.number, x.label, kind(x), x.containing_oneof and x.containing_oneof.name) for x in message.fields
    }


@pytest.mark.parametrize(
    ("ours", "hosts"),
    [
        (messages.UnityMessage, UnityMessageProto),
        (messages.DemoRecord, AgentInfoActionPairProto),
        (messages.DemoHeader, DemonstrationMetaProto),
    ],
)
def test_every_field_has_the_hosts_name_number_and_type(ours, hosts):
    assert layout(ours.DESCRIPTOR) == layout(hosts.DESCRIPTOR)


def test_the_constants_are_the_hosts():
    (service,) = unity_to_external_pb2.DESCRIPTOR.services_by_name.values()
    ours = (messages.EXCHANGE, messages.RESET, messages.QUIT, messages.PNG, PROTOCOL)
    method = f"/{service.full_name}/{service.methods[0].name}"
    assert ours == (method, command_pb2.RESET, command_pb2.QUIT, observation_pb2.PNG, UnityEnvironment.API_VERSION)


@settings(derandomize=True, deadline=None)
@given(st.tuples(INT32, INT32, INT32, st.floats(0, 1e6), INT32, INT32))
def test_the_engines_settings_are_the_hosts_bytes(values):
    channel = EngineConfigurationChannel()
    channel.set_configuration(EngineConfig(*values))
    assert Engine(*values).encode() == SideChannelManager([channel]).generate_side_channel_messages()


FLAT = yaml.safe_load("""
default: {trainer: ppo, batch_size: 64, buffer_size: 640, beta: 0.01, epsilon: 0.3, lambd: 0.9, num_epoch: 4,
  learning_rate: 0.001, learning_rate_schedule: constant, max_steps: 20000, time_horizon: 7, summary_freq: 99,
  normalize: true, hidden_units: 20, num_layers: 3, vis_encode_type: resnet, use_recurrent: false, memory_size: 16,
  sequence_length: 8, keep_checkpoints: 2, checkpoint_interval: 55, threaded: true, retired_key: 1}
Ball: {self_play: {window: 3}, behavioral_cloning: {demo_path: a.demo}, init_path: b.pt}
Maze: {trainer: sac, use_recurrent: true, buffer_init_steps: 5, tau: 0.1, steps_per_update: 3, init_entcoef: 0.2,
  save_replay_buffer: true, reward_signal_steps_per_update: 6, train_interval: 1,
  reward_signals: {curiosity: {strength: 0.1, gamma: 0.9, encoding_size: 32}}}
""")
LESSONS = {
    "Ball": {"measure": "progress", "thresholds": [0.1, 0.5], "parameters": {"size": [1, 2, 3], "mass": [4, 5, 6]}},
    "Maze": {"measure": "reward", "thresholds": [3], "signal_smoothing": True, "parameters": {"walls": [0, 9]}},
}
SAMPLERS = {"resampling-interval": 9, "mass": {"sampler-type": "uniform", "min_value": 1, "max_value": 2}}
NESTED = {
    "behaviors": {"Ball": {"trainer_type": "ppo"}, "Maze": {"trainer_type": "sac"}},
    "curriculum": LESSONS,
    "parameter_randomization": {"wind": {"sampler_type": "gaussian", "mean": 1, "sampler_parameters": {"st_dev": 2}}},
}


@pytest.mark.parametrize("files", [(FLAT, None, None), (FLAT, LESSONS, SAMPLERS), (NESTED, None, None)])
def test_an_old_config_means_what_it_does_after_the_hosts_converter(tmp_path, monkeypatch, files):
    monkeypatch.setattr(patches, "install", lambda: None)
    register_trainer_plugins()
    paths = [each and tmp_path / f"{index}.yaml" for index, each in enumerate(files)]
    for path, content in zip(filter(None, paths), filter(None, files), strict=True):
        path.write_text(yaml.safe_dump(content), "utf-8")
    hosts = upgrade_config.remove_nones(upgrade_config.convert(*copy.deepcopy(files)))
    for parameter in hosts.get("environment_parameters", {}).values():
        if "curriculum" in parameter:  # ML-Agents' converter nests each lesson in a way that its parser refuses.
            parameter["curriculum"] = [{"name": k, **x} for each in parameter["curriculum"] for k, x in each.items()]
    assert hosts_options(yaml.safe_load(upgraded(*paths))).as_dict() == hosts_options(hosts).as_dict()
