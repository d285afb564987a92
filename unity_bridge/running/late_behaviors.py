"""Behaviours that a run waits for when all that it has met are finished."""

import logging
from collections.abc import Collection

from unity_bridge.checkpoints.files import saved_steps
from unity_bridge.common.files import safe_name
from unity_bridge.learning.run import Run

log = logging.getLogger(__name__)

PATIENCE = 100_000  # The finished behaviours make at most this many decisions meanwhile.


class LateBehaviors:
    """Decides whether a run should wait for a behaviour that has not appeared yet."""

    def __init__(self, run: Run) -> None:
        self._ours, self._has_told = run.config.ours, False
        saved = saved_steps(run.folder) if run.resume and run.training else {}
        # It appeared once, within the steps that the run has had.
        self._patience = PATIENCE + sum(saved.values())
        named = {safe_name(name): each for name, each in self._ours.items() if name is not None}
        self._unfinished = {
            folder
            for folder, step in saved.items()
            if (settings := named.get(folder, self._ours.get(None))) and settings.learns and step < settings.max_steps
        }

    def are_awaited(self, met: Collection[str], any_learns: bool, idle_decisions: int) -> bool:
        """Tell whether to wait: for one that the resumed run left unfinished, or because those `met` only play."""
        if (absent := self._unfinished - set(map(safe_name, met))) and idle_decisions <= self._patience:
            if not self._has_told:
                self._has_told = True
                log.info("Waiting for %s, which this run has not finished, to appear.", ", ".join(sorted(absent)))
            return True
        is_absent = any(each.learns and name not in met for name, each in self._ours.items())
        return is_absent and not any_learns and idle_decisions <= PATIENCE
