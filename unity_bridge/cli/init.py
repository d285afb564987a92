"""Write a config to start from."""

import argparse
import json
import re
from pathlib import Path

from unity_bridge.common.errors import BridgeError, did_you_mean
from unity_bridge.common.files import write_atomically

AUTO, AUTO_STEPS = "auto", 200_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the flags that choose the sample, the behaviour's name and the file to write."""
    parser.add_argument("--agent", help="the trainer, such as ppo or sac (default: auto)")
    parser.add_argument("--behavior", metavar="NAME", help="the Behavior Name in your agent's Behavior Parameters")
    parser.add_argument("--scene", help="take the sample config of this mock scene")
    parser.add_argument("--out", type=Path, metavar="FILE", help="the file to write (default: <agent>.yaml)")
    parser.add_argument("--force", action="store_true", help="overwrite the file if it exists")


def samples_folder() -> Path:
    """Return the folder of sample configs. It is inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return next(folder for root in (package, package.parent) if (folder := root / "trainer_configs").is_dir())


def _choose(name: str, options: dict[str, Path], what: str) -> Path:
    if name not in options:
        raise BridgeError(
            f"There is no sample for {what}.{did_you_mean(name, options)} Choose from: {', '.join(options)}."
        )
    return options[name]


def run(arguments: argparse.Namespace) -> None:
    """Write the sample, with any demonstrations that it needs, and print its path."""
    scenes = {folder.name: folder for folder in sorted(samples_folder().iterdir())}
    if arguments.scene:
        scenes = {"": _choose(arguments.scene.lower(), scenes, f"the scene '{arguments.scene}'")}
    agents: dict[str, Path] = {}
    for path in (path for scene in scenes.values() for path in sorted(scene.glob("*.yaml"))):
        agents.setdefault(path.stem, path)
    agents = dict(sorted(agents.items(), key=lambda item: item[0] != AUTO))
    asked_for = arguments.agent or (AUTO if AUTO in agents else "ppo")  # Only some scenes have a sample for auto.
    agent = asked_for.lower().removeprefix("bridge_")
    sample = _choose(agent, agents, f"the trainer '{asked_for}'{f' on {arguments.scene}' if arguments.scene else ''}")
    text = sample.read_text("utf-8")
    old = re.findall(r"^behaviors:\n  (\S+):$", text, re.MULTILINE)[0]
    if arguments.behavior and arguments.behavior != old:
        name = json.dumps(arguments.behavior, ensure_ascii=False)  # Any JSON string is also a YAML string.
        text = text.replace(f"\n  {old}:\n", f"\n  {name}:\n").replace(f" behavior: {old}\n", f" behavior: {name}\n")
        if agent == AUTO:  # With --scene, the sample keeps its own max_steps.
            text = text if arguments.scene else re.sub(r"max_steps: \d+", f"max_steps: {AUTO_STEPS}", text)
        else:
            advice = "Most scenes need a larger max_steps, and do better with a larger buffer_size."
            text = f"# Tuned for {old}. {advice}\n{text}"
    out = arguments.out or Path(f"{agent}.yaml")
    if out.exists() and not arguments.force:
        raise BridgeError(f"{out} exists. Choose another file with --out, or overwrite it with --force.")
    for name in re.findall(r"demo_path: (\S+)", text):  # Training looks for a demonstration beside the config.
        if not out.with_name(name).exists():
            write_atomically(out.with_name(name), sample.with_name(name).read_bytes())
    write_atomically(out, text)
    print(out)
