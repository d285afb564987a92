"""This module turns users' names for statistics and parameters into tags."""

import contextlib
import json
import logging
import re
from pathlib import Path

from unity_bridge.common.errors import BridgeError
from unity_bridge.common.files import short_hash, write_atomically
from unity_bridge.metrics import tags

log = logging.getLogger(__name__)

MAX_LENGTH = 100


def snake_case(text: str) -> str:
    """Return the text as lowercase words joined by underscores, cut to MAX_LENGTH characters."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", text[: 10 * MAX_LENGTH])
    return re.sub(r"[\W_]+", "_", words.lower()).strip("_")[:MAX_LENGTH]


class UserNames:
    """This gives each name a distinct tag, and stores the tags in `file` so that a resumed run keeps its curves."""

    def __init__(self, file: Path | None = None, is_read_only: bool = False) -> None:
        self._file = None if is_read_only else file
        self._families: dict[str, dict[str, str]] = {}
        if file is not None and file.is_file():
            try:
                stored = json.loads(file.read_bytes()).items()
                self._families = {family: {name: str(x) for name, x in names.items()} for family, names in stored}
            except (ValueError, AttributeError):
                log.warning("%s is damaged, so the scene's statistics are named afresh.", file)

    def tag(self, family: str, name: str) -> str:
        """Return the name's tag in this family. A hash is appended if another name has the same snake case."""
        taken = self._families.setdefault(family, {})
        if name not in taken:
            word = snake_case(name)
            if not word or word in taken.values():
                word = f"{word or 'stat'}_{short_hash(name)}"
            taken[name] = word
            if self._file is not None:
                with contextlib.suppress(BridgeError):  # The next new name writes the file again.
                    write_atomically(self._file, json.dumps(self._families, indent=1))
        return tags.member(family, taken[name])

    def by_tag(self, family: str) -> dict[str, str]:
        """Return the user's name for each of this family's tags."""
        return {tags.member(family, word): name for name, word in self._families.get(family, {}).items()}
