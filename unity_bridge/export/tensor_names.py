"""The names by which Unity finds a model's inputs and outputs."""

VERSION = "version_number"
MEMORY_SIZE = "memory_size"
MASKS = "action_masks"
MEMORY_IN = "recurrent_in"
MEMORY_OUT = "recurrent_out"
CONTINUOUS = "continuous_actions"
DISCRETE = "discrete_actions"
CONTINUOUS_SHAPE = "continuous_action_output_shape"
DISCRETE_SHAPE = "discrete_action_output_shape"
DETERMINISTIC_CONTINUOUS = "deterministic_continuous_actions"
DETERMINISTIC_DISCRETE = "deterministic_discrete_actions"
# From before hybrid actions: one output of either kind. Unity still reads it.
OLD_ACTION, OLD_ACTION_SHAPE, OLD_IS_CONTINUOUS = "action", "action_output_shape", "is_continuous_control"

GYM_SPACES = "unity_bridge.gym_spaces"  # not a tensor: a key of the metadata


def observation(index: int) -> str:
    return f"obs_{index}"
