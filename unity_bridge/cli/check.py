"""Check a config as a run would, or an ONNX model by Unity's loader rules. Exits with 1 if it has errors."""

import argparse
import contextlib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unity_bridge.common import ml_agents

if TYPE_CHECKING:
    from unity_bridge.config.document import Node


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the file to check, and the flag for JSON output."""
    parser.add_argument("file", type=Path, metavar="CONFIG.yaml|MODEL.onnx")
    parser.add_argument("--json", action="store_true", help="print a config's resolved settings, or a model's verdict")


def run(arguments: argparse.Namespace) -> None:
    """Check the file as a config or as a model, according to its suffix."""
    is_config = arguments.file.suffix.lower() in (".yaml", ".yml", ".json", ".txt")
    (_check_config if is_config else _check_model)(arguments.file, arguments.json)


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
