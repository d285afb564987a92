"""A few short clips of what one agent's cameras and grid sensors see."""

import numpy as np

from unity_bridge.experience.tables import as_floats
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run
from unity_bridge.metrics.clips import clip_of

TAG = "rollout/clip/<name>"
FRAMES, MOST_SENSORS, MOST_VALUES = 40, 4, 2**20
# The second clip begins at this step, and each later one at this multiple of the one before.
SECOND_CLIP, GROWTH = 20_000, 4
PATIENCE = 20_000  # After this many decisions, the agent that is followed must have gone.


class _Film:
    """Follows one episode, and when that ends, the next that begins."""

    def __init__(self, learner: Learner) -> None:
        sensors = enumerate(learner.spec.sensors)
        self.sensors = [(i, each) for i, each in sensors if each.kind == "image" and each.size <= MOST_VALUES]
        del self.sensors[MOST_SENSORS:]
        self.begins_at, self.episode_id = learner.step, None
        self.frames: list[list[np.ndarray]] = []

    def add(self, data: Transitions) -> None:
        while len(self.frames) < FRAMES:
            if self.episode_id is None:
                if not len(starts := np.flatnonzero(data.step == 0) if self.frames else range(data.size)):
                    return
                self.episode_id = data.episode_id[starts[0]]
            rows = np.flatnonzero(data.episode_id == self.episode_id)[: FRAMES - len(self.frames)]
            sent = data.observations.sensors
            self.frames += [
                [as_floats(sent[i][index]).copy() for i, _ in self.sensors] for index in data.obs_index[rows]
            ]
            if not data.ending[rows].any():
                return
            self.episode_id, data = None, data.rows(slice(rows[-1] + 1, None))


class Clips(Callback):
    """Records a short clip of one agent's images at the start of a run, and at ever longer intervals."""

    def __init__(self, run: Run) -> None:
        self._metrics = run.metrics
        self._films: dict[str, _Film] = {}

    def on_start(self, learner: Learner) -> None:
        """Begin the first clip, if the behaviour has images."""
        if learner.learns and (film := _Film(learner)).sensors:
            self._films[learner.name] = film

    def on_batch(self, learner: Learner, data: Transitions) -> None:
        """Add frames to the clip, and show it once it is full."""
        if (film := self._films.get(learner.name)) and learner.step > film.begins_at:
            film.add(data)
            if len(film.frames) == FRAMES or learner.step > film.begins_at + PATIENCE:
                self.on_end(learner)

    def on_end(self, learner: Learner) -> None:
        """Show the frames that it has, and plan the next clip."""
        if (film := self._films.get(learner.name)) and film.frames:
            for (_, sensor), frames in zip(film.sensors, zip(*film.frames, strict=True), strict=True):
                tag = self._metrics.user_names(learner.name).tag(TAG, sensor.name)
                self._metrics.show(learner.name, tag, clip_of(np.stack(frames), sensor.is_camera), learner.step)
            film.begins_at, film.episode_id, film.frames = max(GROWTH * film.begins_at, SECOND_CLIP), None, []
