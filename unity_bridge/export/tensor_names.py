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
# Models from before hybrid actions have one output, continuous or discrete. Unity still reads them.
OLD_ACTION, OLD_ACTION_SHAPE, OLD_IS_CONTINUOUS = "action", "action_output_shape", "is_continuous_control"

GYM_SPACES = "unity_bridge.gym_spaces"  # This is a key of the model's metadata, not a tensor.


def observation(index: int) -> str:
    """Return the name of the input for the sensor with this index."""
    return f"obs_{index}"
