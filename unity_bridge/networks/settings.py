"""The keys under `network_settings`."""

from dataclasses import dataclass
from typing import Literal

from unity_bridge.common.settings import SettingsConflict, setting

ImageEncoderType = Literal["simple", "nature_cnn", "resnet", "match3", "board", "fully_connected"]


@dataclass(frozen=True)
class MemorySettings:
    """Holds the keys under `network_settings: memory`, which size the LSTM."""

    sequence_length: int = setting(64, "Decisions that the gradient flows back through.", at_least=1, at_most=4096)
    memory_size: int = setting(128, "The LSTM's output and cell together; even.", at_least=2, at_most=8192)

    def __post_init__(self) -> None:
        if self.memory_size % 2:
            raise SettingsConflict("memory_size", f"memory_size must be even; try {self.memory_size + 1}.")


@dataclass(frozen=True)
class NetworkSettings:
    """Holds the keys under `network_settings`, which shape the actor and its critics."""

    normalize: bool = setting(False, "Scale vector observations by their running mean and deviation.")
    hidden_units: int = setting(128, "Width of each hidden layer.", at_least=1, at_most=8192)
    num_layers: int = setting(2, "Hidden layers after the sensors' encoders; 0 counts as 1.", at_least=0, at_most=32)
    vis_encode_type: ImageEncoderType = setting("simple", "The encoder of cameras and grids.")
    memory: MemorySettings | None = setting(None, "Adds an LSTM.")
    goal_conditioning_type: Literal["hyper", "none"] = setting(
        "hyper", "`hyper`: goal signals also generate the last hidden layer's weights."
    )
    deterministic: bool = setting(False, "Always take the most likely action, in the exported model too.")
    critic_only: list[str] | None = setting(
        None, "Names of sensors that only the critic reads. The exported model takes them, and ignores them."
    )
    layer_norm: bool | None = setting(None, "Normalise each hidden layer. [Unset](algorithms.md#memory), usually off.")
    memory_skip: bool | None = setting(
        None, "With `memory`: a layer reads the present beside the LSTM. [Unset](algorithms.md#memory), on for PPO."
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "num_layers", max(self.num_layers, 1))  # ML-Agents also builds at least one layer.

    @property
    def memory_size(self) -> int:
        """The size of the LSTM's state, or 0 if there is no LSTM."""
        return self.memory.memory_size if self.memory else 0
