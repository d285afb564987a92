"""Plays the models that are made from a trained one, in that model's scene and by the same measure."""

import contextlib
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from unity_bridge.api.evaluation import ModelOrPath, OpenScene, playing
from unity_bridge.api.models import Model, load
from unity_bridge.checkpoints.stored_run import StoredRun
from unity_bridge.common.console import logging_to_console
from unity_bridge.common.errors import BridgeError, did_you_mean
from unity_bridge.common.files import safe_name
from unity_bridge.config.stored import stored_behavior
from unity_bridge.envs.source import Env
from unity_bridge.evaluation.model_card import ModelCard, read_card, sensor_cards, with_card
from unity_bridge.evaluation.model_player import Episodes, ModelPlayer
from unity_bridge.evaluation.sensor_log import SensorLog
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.transitions import Transitions
from unity_bridge.export.onnx_model import OnnxModel
from unity_bridge.learning.devices import torch_for_a_run

log = logging.getLogger(__name__)

MAX_LENGTH = 10_000  # A model that only stands about may never end its episode, so that is scored as it stands.


def model_to_ship(given: ModelOrPath, behavior: str | None) -> Model:
    """Return the given model or, for a run's folder, the best model of the behaviour."""
    if isinstance(given, Model) or not Path(given).is_dir():
        return given if isinstance(given, Model) else load(given)
    names = sorted((run := StoredRun(Path(given))).behaviors())
    if behavior is None and len(names) > 1:
        raise BridgeError(f"{given} has the behaviours {', '.join(map(repr, names))}. Choose one with --behavior.")
    if not names or (path := run.model_of(behavior or names[0])) is None:
        which = f" of '{behavior}'.{did_you_mean(behavior, names)}" if behavior else "."
        raise BridgeError(f"{given} has no .onnx model{which} Give a run's folder.")
    log.info("The model is %s.", path)
    return load(path)


def require_free(paths: Iterable[Path], source: Model, force: bool) -> None:
    """Raise BridgeError if writing these files would lose one, or could not work."""
    for path in paths:
        if path.is_dir() or any(each.is_file() for each in path.parents):
            raise BridgeError(f"{path} cannot be written: it is a folder, or lies in a file. Choose another --out.")
        if path.exists() and source.path.exists() and path.samefile(source.path):
            raise BridgeError(f"{path} is the trained model itself. Choose another --out.")
        if path.exists() and not force:
            raise BridgeError(f"{path} exists. Choose another --out, or overwrite it with --force.")


class Trials:
    """Scores models in the place of the scene's own. In a game they play against that one, and a win counts 1."""

    def __init__(self, scene: OpenScene, behavior: str | None, is_game: bool, origin: ModelCard) -> None:
        self.scene, self.is_game, self._origin = scene, is_game, origin
        self.original = scene.contestant(0, behavior)
        self._seeds = itertools.count(scene.seed + 1)

    def play(self, model: bytes, count: int, keep: Callable[[Transitions], None] | None = None) -> Episodes:
        """Play `count` episodes or games. Outside games, `keep` is shown the model's rows."""
        scene, player = self.scene, self.original._replace(model=OnnxModel(model, next(self._seeds) % 2**31))
        if self.is_game:
            return scene.matches.play(player, self.original, count)
        return ModelPlayer(player).play(scene.pool, count, scene.max_length, keep, cuts_off=True)

    def with_card(self, model: bytes, spec: BehaviorSpec, scores: list[float], seen: SensorLog) -> bytes:
        """Return a new model with the card that its test episodes give it."""
        origin, sensors = self._origin, sensor_cards(spec, seen)
        card = ModelCard(origin.run, spec.name, sensors, max_length=self.scene.max_length, parameters=origin.parameters)
        return with_card(model, card.with_scores([] if self.is_game else scores).as_text())


@contextlib.contextmanager
def trials_of(
    model: Model, env: Env, episodes: int, deterministic: bool, behavior: str | None, max_length: int, **player: Any
) -> Iterator[Trials]:
    """Open the scene with the environment parameters that the model had, as far as its run or its card tells."""
    card, run, is_game = read_card(model.path, model.content), StoredRun.around(model.path), None
    if run is not None and (name := run.behavior_of(model.path)):
        behavior, is_game = behavior or name, stored_behavior(run.folder / safe_name(name)).get("self_play") is not None
    given = dict(player.pop("environment_parameters", None) or {})
    with logging_to_console(), torch_for_a_run():
        stored = run.parameters(player.pop("lessons", ()), given) if run else card.parameters if card else {}
        parameters = given if callable(env) else stored | given
        name = card.run if card else run.folder.name if run else model.path.name
        player |= {"environment_parameters": parameters, "cuts_off": True, "opponent": model if is_game else None}
        with playing([model], env, episodes, deterministic, behavior, max_length, **player) as scene:
            origin = ModelCard(name, "", [], parameters=parameters)
            yield Trials(scene, behavior, scene.matches.find_teams() if is_game is None else is_game, origin)
