"""The protobuf messages that a player and a `.demo` file use. Tests hold every field equal to ML-Agents' own.

Code that protoc generates loads under only some versions of protobuf, so the classes are made at import. They have a
pool of their own, and so load beside `mlagents_envs`.
"""

from typing import Any

from google.protobuf import message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

EXCHANGE = "/communicator_objects.UnityToExternalProto/Exchange"  # The service has only this method.
RESET, QUIT = 1, 2  # These are commands. 0 is a step.
PNG = 1  # This is a compression type. 0 is none.

_PACKAGE = "unity_bridge"
# Each field has its number and its type. `[T]` is repeated, `{T}` is a map from strings, and `|T` is in a oneof.
# An enum is an int32 on the wire.
_FIELDS: dict[str, dict[str, tuple[int, str]]] = {
    "UnityMessage": {"header": (1, "Header"), "unity_output": (2, "Output"), "unity_input": (3, "Input")},
    "Header": {"status": (1, "int32"), "message": (2, "string")},
    "Capabilities": {
        "baseRLCapabilities": (1, "bool"),
        "concatenatedPngObservations": (2, "bool"),
        "compressedChannelMapping": (3, "bool"),
        "hybridActions": (4, "bool"),
        "trainingAnalytics": (5, "bool"),
        "variableLengthObservation": (6, "bool"),
        "multiAgentGroups": (7, "bool"),
    },
    # The player sends these.
    "Output": {"rl_output": (1, "StepOutput"), "rl_initialization_output": (2, "Greeting")},
    "Greeting": {
        "name": (1, "string"),
        "communication_version": (2, "string"),
        "log_path": (3, "string"),
        "brain_parameters": (5, "[BrainParameters]"),
        "package_version": (7, "string"),
        "capabilities": (8, "Capabilities"),
    },
    "BrainParameters": {
        "vector_action_size_deprecated": (3, "[int32]"),
        "vector_action_descriptions_deprecated": (5, "[string]"),
        "vector_action_space_type_deprecated": (6, "int32"),
        "brain_name": (7, "string"),
        "is_training": (8, "bool"),
        "action_spec": (9, "ActionSpec"),
    },
    "ActionSpec": {
        "num_continuous_actions": (1, "int32"),
        "num_discrete_actions": (2, "int32"),
        "discrete_branch_sizes": (3, "[int32]"),
        "action_descriptions": (4, "[string]"),
    },
    "StepOutput": {"agentInfos": (2, "{AgentInfoList}"), "side_channel": (3, "bytes")},
    "AgentInfoList": {"value": (1, "[AgentInfo]")},
    "AgentInfo": {
        "reward": (7, "float"),
        "done": (8, "bool"),
        "max_step_reached": (9, "bool"),
        "id": (10, "int32"),
        "action_mask": (11, "[bool]"),
        "observations": (13, "[Observation]"),
        "group_id": (14, "int32"),
        "group_reward": (15, "float"),
    },
    "Observation": {
        "shape": (1, "[int32]"),
        "compression_type": (2, "int32"),
        "compressed_data": (3, "|bytes"),
        "float_data": (4, "|FloatData"),
        "compressed_channel_mapping": (5, "[int32]"),
        "dimension_properties": (6, "[int32]"),
        "observation_type": (7, "int32"),
        "name": (8, "string"),
    },
    "FloatData": {"data": (1, "[float]")},
    # The trainer sends these.
    "Input": {"rl_input": (1, "StepInput"), "rl_initialization_input": (2, "Welcome")},
    "Welcome": {
        "seed": (1, "int32"),
        "communication_version": (2, "string"),
        "package_version": (3, "string"),
        "capabilities": (4, "Capabilities"),
        "num_areas": (5, "int32"),
    },
    "StepInput": {"agent_actions": (1, "{AgentActionList}"), "command": (4, "int32"), "side_channel": (5, "bytes")},
    "AgentActionList": {"value": (1, "[AgentAction]")},
    "AgentAction": {
        "vector_actions_deprecated": (1, "[float]"),
        "value": (4, "float"),
        "continuous_actions": (6, "[float]"),
        "discrete_actions": (7, "[int32]"),
    },
    # A demonstration holds these.
    "DemoHeader": {
        "api_version": (1, "int32"),
        "demonstration_name": (2, "string"),
        "number_steps": (3, "int32"),
        "number_episodes": (4, "int32"),
        "mean_reward": (5, "float"),
    },
    "DemoRecord": {"agent_info": (1, "AgentInfo"), "action_info": (2, "AgentAction")},
}


def _add_field(message: Any, name: str, number: int, written: str) -> None:
    kind = written.strip("[]{}|")
    label = FieldDescriptorProto.LABEL_REPEATED if written[0] in "[{" else FieldDescriptorProto.LABEL_OPTIONAL
    field = message.field.add(name=name, number=number, label=label)
    if written[0] == "|":
        field.oneof_index = 0
        if not message.oneof_decl:
            message.oneof_decl.add(name="observation_data")
    if written[0] == "{":
        # Protobuf demands this name.
        entry_name = "".join(word[0].upper() + word[1:] for word in name.split("_")) + "Entry"
        entry = message.nested_type.add(name=entry_name, options={"map_entry": True})
        _add_field(entry, "key", 1, "string")
        _add_field(entry, "value", 2, kind)
        kind = f"{message.name}.{entry_name}"
    if kind[0].isupper():
        field.type, field.type_name = FieldDescriptorProto.TYPE_MESSAGE, f".{_PACKAGE}.{kind}"
    else:
        field.type = FieldDescriptorProto.Type.Value(f"TYPE_{kind.upper()}")


def _classes() -> dict[str, Any]:
    file = FileDescriptorProto(name=f"{_PACKAGE}.proto", package=_PACKAGE, syntax="proto3")
    for name, fields in _FIELDS.items():
        message = file.message_type.add(name=name)
        for field, (number, written) in fields.items():
            _add_field(message, field, number, written)
    made = message_factory.GetMessages([file])
    return {name: made[f"{_PACKAGE}.{name}"] for name in _FIELDS}


_CLASSES = _classes()
UnityMessage, BrainParameters = _CLASSES["UnityMessage"], _CLASSES["BrainParameters"]
AgentInfo, Observation = _CLASSES["AgentInfo"], _CLASSES["Observation"]
DemoHeader, DemoRecord = _CLASSES["DemoHeader"], _CLASSES["DemoRecord"]
