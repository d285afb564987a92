"""A results folder, read as data. It may come from any trainer, and from anybody."""

import contextlib
import json
import logging
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from unity_bridge.checkpoints import trusted_runs
from unity_bridge.checkpoints.files import BEST, last_model_name
from unity_bridge.checkpoints.run_folder import LOGS, STATUS_FILE
from unity_bridge.common.errors import BridgeError, did_you_mean
from unity_bridge.common.files import safe_name
from unity_bridge.config.document import ConfigErrors, Node
from unity_bridge.config.parameters import SECTION, Curricula, bind_parameters, values_in_lessons
from unity_bridge.config.stored import CONFIGURATION_FILE, stored_config

log = logging.getLogger(__name__)

# A stranger's folder may start only one of the mock's own scenes, with flags that take a plain word or number.
_MOCK_SCENE = re.compile(r"mock:\w+", re.ASCII)
_MOCK_FLAG = r"--(agents|step-ms|reward-scale|mistake|behavior-name|package-version)[\n=]\w[\w.-]*"
_MOCK_FLAGS = re.compile(rf"({_MOCK_FLAG}\n)*")


class StoredRun:
    """What a run's folder says of its scene, its lessons and its models."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def around(cls, model: Path) -> "StoredRun | None":
        """Return the run in whose folder a model lies, or None."""
        return next((cls(x) for x in model.absolute().parents[:2] if (x / CONFIGURATION_FILE).is_file()), None)

    def _section(self, name: str) -> Node:
        return stored_config(self.folder).entries().get(name, Node(None))

    def scene(self, own_args: Sequence[str] = ()) -> tuple[str, list[str]] | None:
        """Return the run's `--env` and its arguments, or None for the Editor. `own_args` replace the stored ones.

        Raises BridgeError if that would run code which only the folder has named.
        """
        settings = self._section("env_settings").entries()
        if not (env := settings.get("env_path", Node(None)).plain()):
            return None
        listed = settings.get("env_args", Node(None)).plain() or []
        env, stored_args = str(env), list(map(str, listed if isinstance(listed, list) else [listed]))
        has_safe_args = own_args or _MOCK_FLAGS.fullmatch("".join(f"{each}\n" for each in stored_args))
        if (_MOCK_SCENE.fullmatch(env) and has_safe_args) or trusted_runs.is_remembered(self.folder, env, stored_args):
            return env, list(own_args or stored_args)
        arguments = f" with the arguments {str(stored_args)[:300]}" if stored_args else ""
        raise BridgeError(
            f"The run in {self.folder} names the scene {env[:300]!r}{arguments}. You did not train it in this place, "
            "so that was not started: a folder could name any program. Give the scene yourself with --env."
        )

    def parameters(self, lessons: Sequence[str], leave_out: Collection[str] = ()) -> dict[str, Any]:
        """Return the environment parameters of the lessons that the run ended in, or of those that are named.

        Each of `lessons` is a lesson's name or number, after an optional `PARAMETER=`.
        """
        curricula = self._curricula()
        chosen = {name: min(self._last_lesson(name), len(each) - 1) for name, each in curricula.items()}
        for text in lessons:
            parameter, _, wanted = text.rpartition("=")
            found = {
                name: number
                for name, each in curricula.items()
                for number, lesson in enumerate(each)
                if parameter in ("", name) and wanted in (str(number), lesson.name)
            }
            if not found:
                known = [f"{name}={lesson.name}" for name, each in curricula.items() for lesson in each]
                hint = did_you_mean(text, known) or f" It has: {', '.join(known) or 'none'}."
                raise BridgeError(f"The run in {self.folder} has no lesson '{text}'.{hint}")
            chosen |= found
        values = {name: each for name, each in values_in_lessons(curricula, chosen).items() if name not in leave_out}
        for name in values:
            lesson = curricula[name][chosen[name]]
            which = f"in its lesson '{lesson.name}'" if len(curricula[name]) > 1 else "in its training"
            log.info("Parameter '%s' is %s, as the run in %s had it %s.", name, lesson.value, self.folder, which)
        return values

    def _curricula(self) -> Curricula:
        """Old versions of ML-Agents stored parameters without their samplers' types. The model can still be played."""
        errors = ConfigErrors(str(self.folder / CONFIGURATION_FILE))
        try:
            curricula = bind_parameters(self._section(SECTION), errors)
            errors.raise_if_any()
        except BridgeError as error:
            why = str(error).splitlines()[0]
            log.warning("The run's environment parameters cannot be read, so give them with --parameter. %s", why)
            return {}
        return curricula

    def _last_lesson(self, parameter: str) -> int:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
            return max(int(json.loads((self.folder / LOGS / STATUS_FILE).read_bytes())[parameter]["lesson_num"]), 0)
        return 0

    def _named_models(self, folder_name: str) -> list[Path]:
        names = (f"{folder_name}{BEST}.onnx", last_model_name(folder_name))
        return [path for name in names if (path := self.folder / name).is_file()]

    def model_of(self, behavior: str) -> Path | None:
        """Return a behaviour's best model, or else its last one."""
        return next(iter(self._named_models(safe_name(behavior))), None)

    def models(self) -> Iterator[tuple[Path, str | None]]:
        """Give every model with its behaviour, where that is known. A behaviour's best and last come first."""
        others = set(self.folder.glob("*.onnx"))
        for folder in sorted(filter(Path.is_dir, self.folder.iterdir())):
            numbered = sorted(folder.glob("*.onnx"), key=lambda path: (len(path.name), path.name), reverse=True)
            for path in (*self._named_models(folder.name), *numbered):
                others.discard(path)
                yield path, unquote(folder.name)
        yield from ((path, None) for path in sorted(others))

    def behaviors(self) -> set[str]:
        """Return the behaviours that have a model."""
        return {behavior for _, behavior in self.models() if behavior is not None}

    def behavior_of(self, model: Path) -> str | None:
        """Return the behaviour whose model this is, if its place in the folder tells."""
        return next((behavior for path, behavior in self.models() if path.samefile(model)), None)
