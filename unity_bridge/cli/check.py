"""Check a config as a run would or a model by Unity's rules, or summarise a demonstration. Exits with 1 on errors."""

import argparse
import contextlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unity_bridge.common import ml_agents
from unity_bridge.common.errors import BridgeError

if TYPE_CHECKING:
    from unity_bridge.config.document import Node


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the file to check, and the flag for JSON output."""
    parser.add_argument("file", type=Path, metavar="CONFIG.yaml|MODEL.onnx|FILE.demo", help="its suffix tells its kind")
    parser.add_argument("--json", action="store_true", help="print the resolved settings, the verdict or the summary")


def run(arguments: argparse.Namespace) -> None:
    """Check the file as a config, a demonstration or a model, according to its suffix."""
    checks = {".demo": _check_demo} | dict.fromkeys((".yaml", ".yml", ".json", ".txt"), _check_config)
    checks.get(arguments.file.suffix.lower(), _check_model)(arguments.file, arguments.json)


def resolved_settings(path: Path, changed: "Node | None" = None) -> dict[str, Any]:
    """Return a config's settings with the defaults filled in, or raise ConfigError.

    ML-Agents does the reading where it is installed, because only it can check a stock trainer's settings. If `changed`
    is given, that tree is checked in place of the file's content.
    """
    if ml_agents.is_usable():
        from unity_bridge.host.checking import resolved_settings as resolve
    else:
        from unity_bridge.api.checking import resolved_settings as resolve
    with contextlib.redirect_stdout(sys.stderr):  # Warnings must not get mixed into a command's results.
        return resolve(path, changed)


def _check_config(path: Path, as_json: bool) -> None:
    settings = resolved_settings(path)
    trainers = ", ".join(f"{name}: {each['trainer_type']}" for name, each in settings["behaviors"].items())
    print(json.dumps(settings, indent=2) if as_json else f"{path} can be run. {trainers}".strip())


def _check_demo(path: Path, as_json: bool) -> None:
    import numpy as np

    from unity_bridge.experience.action_changes import ActionChanges
    from unity_bridge.experience.specs import split_team
    from unity_bridge.wire.demo_reading import read_demos

    if not path.is_file():
        raise BridgeError(f"There is no file at {path.absolute()}.")
    (_, spec, data, _), changes = read_demos(str(path))[0], ActionChanges()
    changes.add(data)
    rewards = np.bincount(data.episode_id, data.reward)[data.episode_id[data.ending != 0]]
    summary: dict[str, Any] = {
        "behavior": split_team(spec.name)[0],
        "decisions": data.size,
        "episodes": len(rewards),  # One that was still going when the recording stopped is not counted.
        "mean_reward": float(rewards.mean()) if len(rewards) else None,
        **{key: spec.as_dict()[key] for key in ("sensors", "actions")},
        "action_changes": changes.means,
    }
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    print(f"{path} is a demonstration of {summary['behavior']!r}.")
    print(f"- {data.size:,} decisions, and {len(rewards):,} whole episodes")
    if len(rewards):
        print(f"- mean reward {rewards.mean():.4g}, from {rewards.min():.4g} to {rewards.max():.4g}")
    print(f"- {spec.in_words()}")
    if changes.means and not any(changes.means):
        print("- Its actions never change within an episode. Check that the agent has a Heuristic, and uses it.")


def _check_model(path: Path, as_json: bool) -> None:
    from unity_bridge.export.onnx_model import read_model
    from unity_bridge.export.package_rules import CANNOT_IMPORT
    from unity_bridge.export.unity_rules import check_model

    verdict = check_model(read_model(path))
    if as_json:
        print(json.dumps({"problems": verdict.objections, "notes": verdict.notes}, indent=2))
    else:
        if verdict.not_run:
            print(f"{path} could not be checked in full.")
        elif verdict.in_some_packages and not verdict.problems:
            verb = "load" if any(CANNOT_IMPORT in problem for problem in verdict.in_some_packages) else "work"
            print(f"{path} does not {verb} in every version of Unity's package.")
        else:
            print(f"{path} {'breaks' if verdict.problems else 'meets'} the rules of Unity's loaders.")
        for line in (*verdict.objections, *verdict.notes):
            print(f"- {line}")
    if verdict.objections:
        sys.exit(1)
