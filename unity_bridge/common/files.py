"""This module writes files so that a crash loses nothing, under names that every file system accepts."""

import contextlib
import hashlib
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from unity_bridge.common.errors import BridgeError

MAX_NAME_BYTES = 120
RETRY_SECONDS = 0.2
_UNSAFE = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*%]|[. ]$')
# These are Windows' device names, and the names that a run's folder already uses.
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|run_logs|wandb|configuration\.yaml", re.IGNORECASE)


def short_hash(text: str) -> str:
    """Return eight hexadecimal digits that depend only on the text, for telling similar names apart."""
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:8]


def safe_name(text: str) -> str:
    """Turn a user's text into one path component. Ordinary names stay as they are, and no two texts share a result."""
    name = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", text) or "%"
    if _RESERVED.fullmatch(name):
        name = f"%{ord(name[0]):02X}{name[1:]}"
    encoded = name.encode("utf-8", "replace")
    if len(encoded) > MAX_NAME_BYTES:
        name = f"{encoded[: MAX_NAME_BYTES - 9].decode('utf-8', 'ignore')}~{short_hash(text)}"
    return name


def spellings_of(written: str) -> list[Path]:
    """Return the paths that a config's text may mean: as it is written, and with Windows' backslashes as slashes."""
    return [Path(os.path.expanduser(text)) for text in (written, written.replace("\\", "/"))]


def _replace(draft: Path, path: Path, patient: bool) -> None:
    # On Windows a virus scanner or the Editor may hold either file for a moment.
    for _ in range(10 * patient):
        with contextlib.suppress(PermissionError):
            return os.replace(draft, path)
        time.sleep(RETRY_SECONDS)
    os.replace(draft, path)


@contextlib.contextmanager
def atomic_file(path: Path, patient: bool = True) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` once the block ends, so that `path` is never half written.

    With `patient`, a file that another program holds open is tried again for two seconds.
    """
    # The draft's name must not hold "tfevents", or TensorBoard would start to follow it.
    draft = path.with_name(f".{short_hash(path.name)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.unlink(missing_ok=True)  # It might be a link that came with a downloaded folder.
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            _replace(draft, path, patient)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise BridgeError(
            f"Could not write {path}: {error.strerror or error}. Check the free space and the folder's permissions; "
            "what was saved before is unchanged."
        ) from error


def write_atomically(path: Path, content: bytes | str, patient: bool = True) -> None:
    """Replace the file with this content, or leave it unchanged and raise BridgeError. Text is written as UTF-8."""
    with atomic_file(path, patient) as file:
        file.write(content.encode("utf-8") if isinstance(content, str) else content)
