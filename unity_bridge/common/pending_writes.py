"""This module retries writes and deletions. On Windows, they fail while any other program has the file open."""

import logging
from pathlib import Path

from unity_bridge.common.errors import BridgeError
from unity_bridge.common.files import write_atomically

log = logging.getLogger(__name__)


class PendingWrites:
    """This writes and deletes files, and remembers the failures for `retry` instead of raising.

    Each failure gets one warning. A later write or deletion of the same path replaces a pending one.
    """

    def __init__(self) -> None:
        self.failed: dict[Path, bytes | str | None] = {}  # None stands for a deletion.

    def delete(self, path: Path) -> bool:
        """Delete the file if it exists, and return whether it is gone."""
        return self.write(path, None)

    def retry(self) -> None:
        """Try each pending write and deletion once more."""
        for path, content in list(self.failed.items()):
            self.write(path, content)

    def write(self, path: Path, content: bytes | str | None) -> bool:
        """Write the file atomically, or delete it if `content` is None, and return whether that succeeded."""
        is_first = path not in self.failed
        try:
            path.unlink(missing_ok=True) if content is None else write_atomically(path, content, patient=is_first)
        except (OSError, BridgeError) as error:
            if is_first:
                cause = error.__cause__ if isinstance(error, BridgeError) else error
                log.warning(
                    "Could not %s %s (%s). Another program may have it open. It will be tried again.",
                    "delete" if content is None else "renew",
                    path,
                    getattr(cause, "strerror", None) or cause,
                )
            self.failed[path] = content
            return False
        self.failed.pop(path, None)
        return True
