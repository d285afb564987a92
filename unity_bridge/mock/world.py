"""What a scene can reach of the engine: random numbers, environment parameters and the statistics recorder."""

import struct
import uuid
from collections.abc import Callable, Collection

import numpy as np

AVERAGE, MOST_RECENT, SUM, HISTOGRAM = range(4)
_ENGINE = uuid.UUID("e951342c-4f7e-11ea-b238-784f4387d1f7").bytes_le
_PARAMETERS = uuid.UUID("534c891e-810f-11ea-a9d0-822485860400").bytes_le
_STATS = uuid.UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520").bytes_le
_ANALYTICS = uuid.UUID("b664a4a9-d86f-5a5f-95cb-e8353a7e8356").bytes_le
ECHO = uuid.UUID("ec40ec40-0000-4000-8000-000000000000")  # The mock sends back what arrives on this channel.
_ENGINE_SETTINGS = (
    ("resolution", "ii"),
    ("quality", "i"),
    ("time scale", "f"),
    ("frame rate", "i"),
    ("capture rate", "i"),
)


def _sampler(payload: bytes) -> Callable[[], float]:
    seed, kind = struct.unpack_from("<ii", payload)
    random = np.random.default_rng(seed % 2**32)
    if kind == 2:
        ranges = np.frombuffer(payload, "<f4", offset=12).reshape(-1, 2).astype(float)
        widths = ranges[:, 1] - ranges[:, 0]
        chances = widths / widths.sum() if widths.any() else None
        return lambda: float(random.uniform(*ranges[random.choice(len(ranges), p=chances)]))
    first, second = struct.unpack_from("<ff", payload, 8)
    return lambda: float(random.uniform(first, second) if kind == 0 else random.normal(first, second))


class World:
    """The state that a scene's behaviours share: the clock, random numbers, agent ids and side channels."""

    def __init__(
        self,
        seed: int,
        graphics: bool = True,
        log: Callable[[str], None] = print,
        reward_scale: float = 1.0,
        mistakes: Collection[str] = (),
    ) -> None:
        self.reward_scale, self.mistakes = reward_scale, frozenset(mistakes)
        self.random = np.random.default_rng(seed % 2**32)
        self.graphics = graphics
        self.log = log
        self.ticks = 0
        self._next_id = 0
        self._parameters: dict[str, Callable[[], float]] = {}
        self._callbacks: dict[str, Callable[[float], None]] = {}
        self._outgoing = bytearray()

    def new_ids(self, count: int) -> np.ndarray:
        """Return this many agent ids that have not been used before."""
        self._next_id += count
        return np.arange(self._next_id - count, self._next_id)

    def parameter(self, name: str, default: float) -> float:
        """Return an environment parameter, or `default` if it is not set. A sampler draws anew on every read."""
        return self._parameters[name]() if name in self._parameters else default

    def register_callback(self, name: str, callback: Callable[[float], None]) -> None:
        """Call `callback` whenever a constant arrives for this parameter.

        As in Unity, a sampler never calls it, and the first reset's values have arrived before any scene is built.
        """
        self._callbacks[name] = callback

    def record(self, name: str, value: float, aggregation: int = AVERAGE) -> None:
        """Queue a statistic for the trainer, as Unity's StatsRecorder does."""
        key = name.encode("ascii", "replace")
        payload = struct.pack("<i", len(key)) + key + struct.pack("<fi", value, aggregation)
        self._outgoing += _STATS + struct.pack("<i", len(payload)) + payload

    def take_outgoing(self) -> bytes:
        """Return the queued side-channel messages, and empty the queue."""
        outgoing, self._outgoing = bytes(self._outgoing), bytearray()
        return outgoing

    def receive(self, data: bytes) -> None:
        """Handle the side-channel messages that the trainer has sent."""
        while data:
            (length,) = struct.unpack_from("<i", data, 16)
            channel, payload, data = data[:16], data[20 : 20 + length], data[20 + length :]
            if channel == _PARAMETERS:
                self._set_parameter(payload)
            elif channel == _ENGINE:  # The mock always runs at full speed, so it only logs these settings.
                name, layout = _ENGINE_SETTINGS[struct.unpack_from("<i", payload)[0]]
                self.log(f"Engine {name}: {', '.join(f'{x:g}' for x in struct.unpack_from('<' + layout, payload, 4))}")
            elif channel == ECHO.bytes_le:
                self._outgoing += channel + struct.pack("<i", length) + payload
            elif channel != _ANALYTICS:
                self.log(f"Unknown side channel {uuid.UUID(bytes_le=channel)}")

    def _set_parameter(self, payload: bytes) -> None:
        (length,) = struct.unpack_from("<i", payload)
        name, rest = payload[4 : 4 + length].decode("ascii"), payload[4 + length :]
        if struct.unpack_from("<i", rest)[0] == 0:
            (value,) = struct.unpack_from("<f", rest, 4)
            self._parameters[name] = lambda: value
            self.log(f"Parameter {name}: {value:g}")
            if name in self._callbacks:
                self._callbacks[name](value)
        else:
            self._parameters[name] = _sampler(rest[4:])
            self.log(f"Parameter {name}: sampled")
