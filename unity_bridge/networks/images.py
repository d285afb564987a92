"""The image encoders that `vis_encode_type` names. All but `board` have ML-Agents' shapes, so its advice holds."""

import math

import torch
from torch import Tensor, nn

from unity_bridge.common.errors import SceneError
from unity_bridge.experience.specs import SensorSpec
from unity_bridge.networks.layers import linear
from unity_bridge.networks.settings import ImageEncoderType

SMALLEST_SIDE = {"nature_cnn": 36, "simple": 20, "resnet": 15, "match3": 5, "board": 1, "fully_connected": 1}
_CONVOLUTIONS = {  # Each layer is given as (channels, kernel, stride).
    "simple": ((16, 8, 4), (32, 4, 2)),
    "nature_cnn": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
    "match3": ((35, 3, 1), (144, 3, 1)),
    "board": ((16, 3, 1), (16, 3, 1)),  # These are padded, so that every cell keeps its own features.
    "fully_connected": (),
}


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.SiLU(),
            nn.Conv2d(channels, channels, 3, padding=1),
            nn.SiLU(),
            nn.Conv2d(channels, channels, 3, padding=1),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.layers(x)


def _convolutions(kind: ImageEncoderType, channels: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    if kind == "resnet":  # This is IMPALA's network (Espeholt et al. 2018).
        for width in (16, 32, 32):
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.MaxPool2d(3, 2), _Residual(width), _Residual(width)]
            channels = width
        return nn.Sequential(*layers, nn.SiLU())
    for width, kernel, stride in _CONVOLUTIONS[kind]:
        convolution = nn.Conv2d(channels, width, kernel, stride, padding=kernel // 2 if kind == "board" else 0)
        nn.init.kaiming_normal_(convolution.weight)
        nn.init.zeros_(convolution.get_parameter("bias"))
        layers += [convolution, nn.LeakyReLU()]
        channels = width
    return nn.Sequential(*layers)


class ImageEncoder(nn.Module):
    """Encodes a camera or a grid into `width` features. It raises SceneError if the image is too small for `kind`."""

    def __init__(self, behavior: str, sensor: SensorSpec, kind: ImageEncoderType, width: int) -> None:
        super().__init__()
        side, needed = min(sensor.shape[1:]), SMALLEST_SIDE[kind]
        if side < needed:
            fitting = ", ".join(name for name, smallest in SMALLEST_SIDE.items() if smallest <= side)
            raise SceneError(
                f"Behaviour '{behavior}': sensor {sensor} is smaller than the {[sensor.shape[0], needed, needed]} that "
                f"vis_encode_type: {kind} needs. Enlarge the sensor, or choose one of: {fitting}."
            )
        self.convolutions = _convolutions(kind, sensor.shape[0])
        with torch.no_grad():
            self._flat_size = math.prod(self.convolutions(torch.zeros(1, *sensor.shape)).shape)
        self.dense = nn.Sequential(linear(self._flat_size, width, gain=math.sqrt(2)), nn.LeakyReLU())

    def forward(self, images: Tensor) -> Tensor:
        """Return the features of [batch, channels, height, width] images, given as bytes or as floats."""
        if images.dtype == torch.uint8:  # With the channels last, a convolution takes half the time on a CPU.
            images = images.contiguous(memory_format=torch.channels_last).float().div_(255)
        return self.dense(self.convolutions(images).reshape(-1, self._flat_size))
