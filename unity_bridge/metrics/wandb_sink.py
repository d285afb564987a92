"""This module sends rows to Weights & Biases through a separate process, so that W&B cannot stall training."""

import base64
import contextlib
import json
import logging
import os
import queue
import re
import subprocess
import sys
import threading
import uuid
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from unity_bridge.common.settings import flattened
from unity_bridge.metrics.sink import Clip, Lines, Media, Row

log = logging.getLogger(__name__)

MAX_WAITING_ROWS = 10_000
CLOSE_SECONDS = 30.0
_MAX_NAME, _MAX_TAG = 128, 64


@dataclass
class WandbRun:
    """These are the arguments of `wandb.init`, shortened and cleaned so that W&B accepts them."""

    project: str
    name: str
    entity: str | None = None
    group: str | None = None
    tags: list[str] = field(default_factory=list)
    config: dict[str, Any] = field(default_factory=dict)
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    dir: str | None = None
    mode: str | None = None
    describes_machine: bool = False  # This is not passed on. It lets W&B record details of the machine.

    def __post_init__(self) -> None:
        self.project = re.sub(r"[/\\#?%:]", "_", self.project)[:_MAX_NAME]
        self.name = self.name[:_MAX_NAME]
        self.group = self.group[:_MAX_NAME] if self.group else None
        self.tags = [tag[:_MAX_TAG] for tag in self.tags if tag]
        self.config = flattened(self.config)


class WandbSink:
    """This sink starts a process for one W&B run, and feeds it from a queue without ever waiting for it."""

    def __init__(self, run: WandbRun) -> None:
        self._folder = Path(run.dir or os.environ.get("WANDB_DIR") or ".") / "wandb"
        self._lines: queue.Queue[str | None] = queue.Queue()
        self._warned = False
        self._lines.put(json.dumps(asdict(run)))
        self._process = subprocess.Popen(
            [sys.executable, "-m", "unity_bridge.metrics.wandb_process"],
            stdin=subprocess.PIPE,
            # Ctrl+C is for the trainer, which then sends its last rows.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        threading.Thread(target=self._forward, name="wandb-sink", daemon=True).start()

    def write(self, row: Row) -> None:
        """Queue the row. It is dropped with one warning if W&B has failed or is far behind."""
        histograms = {tag: (each.counts, each.edges) for tag, each in row.histograms.items()}
        self._send([row.step, row.scalars, histograms])

    def show(self, tag: str, media: Media, step: int) -> None:
        """Queue text, a clip or a model file for upload."""
        content: dict[str, Any]
        if isinstance(media, Lines):
            content = {"lines": media.lines}
        elif isinstance(media, Clip):
            content = {"gif": base64.b64encode(media.gif).decode("ascii")}
        else:
            content = {"model": str(media.path.resolve()), "description": media.description}
        self._send({"step": step, "tag": tag, **content})

    def _send(self, message: Any) -> None:
        if self._process.poll() is not None:
            self._warn("W&B has failed; training goes on without it.")
        elif self._lines.qsize() >= MAX_WAITING_ROWS:
            self._warn("W&B is not keeping up, so it will miss some points; training goes on.")
        else:
            self._lines.put(json.dumps(message))

    def _forward(self) -> None:
        pipe = self._process.stdin
        assert pipe is not None
        with contextlib.suppress(OSError), pipe:
            while (line := self._lines.get()) is not None:
                pipe.write(line.encode("ascii") + b"\n")
                pipe.flush()
            # A forked worker may hold a copy of the pipe, so closing it is not enough to say that we are done.
            pipe.write(b"\n")

    def _warn(self, message: str) -> None:
        if not self._warned:
            self._warned = True
            log.warning(message)

    def close(self) -> None:
        """Give W&B up to CLOSE_SECONDS to finish, and then end its process."""
        self._lines.put(None)
        try:
            if self._process.wait(CLOSE_SECONDS):
                self._warn("W&B has failed, so its run may be incomplete.")
        except subprocess.TimeoutExpired:
            log.warning("W&B did not finish in %g s. `wandb sync` uploads what is in %s.", CLOSE_SECONDS, self._folder)
        finally:
            self._process.kill()
            self._process.wait()
