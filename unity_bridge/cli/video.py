"""`eval --video`, which has a mock player draw its scene."""

import contextlib
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

from unity_bridge.common.errors import BridgeError
from unity_bridge.common.files import write_atomically
from unity_bridge.mock.catalog import require_drawn
from unity_bridge.mock.errors import MockError

log = logging.getLogger(__name__)


@contextlib.contextmanager
def recording(path: Path | None, env: str | None, models: int) -> Iterator[list[str]]:
    """Yield the player's arguments for a video, and write it to `path` once the player has quit, if there is a path."""
    if path is None:
        yield []
        return
    if path.suffix.lower() != ".gif":
        raise BridgeError(f"--video writes an animated GIF, so its name must end in .gif, and {path.name} does not.")
    if models > 1:
        raise BridgeError(f"--video shows one model, and {models} were given. Name one .onnx file.")
    kind, _, scene = str(env).partition(":")
    try:
        require_drawn(scene if kind == "mock" else "")
    except MockError as error:
        raise BridgeError(str(error)) from error
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "video.gif")
        yield ["--video", str(draft)]
        if not draft.exists():
            raise BridgeError("The player quit before it had written the video. Try again with fewer --episodes.")
        write_atomically(path, draft.read_bytes())
    log.info("The video is %s.", path)
