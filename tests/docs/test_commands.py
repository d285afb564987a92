"""Each page's commands and configs, tried against the mock in the page's order, in an empty folder, as a reader would.

A YAML listing that begins with `# kart.yaml` is saved under that name, and one with `# Add to kart.yaml` is appended.
Runs are cut short, so this shows that the commands work, and not that they learn.
"""

import re
import shlex
import webbrowser
from pathlib import Path
from unittest.mock import Mock

import pytest
import yaml

from tests.docs.pages import PAGES, blocks, listings, name_of
from tests.support.commands import ROOT, free_ports
from unity_bridge.cli import board, sweep
from unity_bridge.cli.main import build_parser, main
from unity_bridge.config.evaluation import PlayoffSettings
from unity_bridge.config.run_config import BridgeSettings

OTHER_PROGRAMS = ("python", "pip", "uv", "pytest")
# These start Ray or a second trainer, as a config with `cluster` does, which takes too long here.
# tests/cluster and tests/command run them.
NOT_RUN = ("doctor", "node", "sweep")
STAND_IN = "mock:Forage"  # The pages use the Editor or a build only with the tutorial's game.
STEPS, EPISODES = 400, 4
STEPS_TO_COMPARE = 1700  # `compare` needs episodes that have ended, and Forage's 16 agents take 100 decisions each.


def arguments_of(line):
    """Return the arguments for `unity-bridge`, or None for another program's line."""
    words = shlex.split(line.removeprefix("pip install uv && uv run "), comments=True)
    if words[0] in OTHER_PROGRAMS:
        return None
    assert words[0] in ("unity-bridge", "mlagents-learn"), line
    return words[1:] if words[0] == "unity-bridge" else ["train", *words[1:]]


def shortened(path, steps):
    """Return the config with these `max_steps`, and with a buffer that fills within them."""
    config = yaml.safe_load((path if path.exists() else ROOT / path).read_bytes())  # The README's is in the checkout.
    for behavior in config["behaviors"].values():
        behavior["max_steps"] = steps
        section = behavior.setdefault("overrides", {}) if behavior["trainer_type"] == "bridge_auto" else behavior
        section.setdefault("hyperparameters", {}).update(batch_size=64, buffer_size=256)
    return config


def run(words, steps):
    parsed, added = build_parser().parse_args(words), []
    if parsed.command == "sweep":
        sweep._checked(parsed.sweep)
    if parsed.command in NOT_RUN or "--video" in words:  # Drawing is slow, and tests/running covers it.
        return
    # These need a model that has learned, and a build may fail on purpose. tests/shipping runs them.
    if parsed.command == "levels" or "--as-trained" in words or "--at-least" in words:
        return
    if parsed.command == "distill":
        added += ["--steps", "100"]
    if parsed.command == "board":
        with pytest.raises(SystemExit, match="130"):
            main([*words, "--port", str(free_ports())])
        return
    if hasattr(parsed, "env") and not (parsed.env or "").startswith("mock:"):
        added += ["--env", STAND_IN]
    if hasattr(parsed, "episodes"):
        added += ["--episodes", str(EPISODES)]
    if parsed.command == "train":
        config, words[1] = shortened(parsed.config, 2 * steps if parsed.resume else steps), "short.yaml"
        Path(words[1]).write_text(yaml.safe_dump(config), "utf-8")
        if "cluster" in config.get("bridge", {}):
            main(["check", words[1]])
            return
        added += ["--base-port", str(free_ports()), "--seed", "1"]
    end = words.index("--env-args") if "--env-args" in words else len(words)
    main([*words[:end], *added, *words[end:]])  # Of two equal flags, the later one counts.


def save_or_check(text):
    if named := re.match(r"# (Add to )?(\S+\.yaml)\n", text):
        with open(named[2], "a" if named[1] else "w", encoding="utf-8") as file:
            file.write(text)
    elif (config := yaml.safe_load(text)).keys() & {"behaviors", "bridge", "environment_parameters"}:
        config.setdefault("behaviors", {"MyAgent": {"trainer_type": "bridge_ppo"}})
        Path("listing.yaml").write_text(yaml.safe_dump(config), "utf-8")
        main(["check", "listing.yaml"])


@pytest.mark.parametrize("page", [x for x in PAGES if listings(x, "sh") or listings(x, "yaml")], ids=name_of)
def test_a_pages_commands_run_and_write_the_models_that_it_names(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(BridgeSettings, "plays_off", PlayoffSettings(min_seconds=0.1))
    monkeypatch.setattr(webbrowser, "open", Mock())
    monkeypatch.setattr(board, "time", Mock(sleep=Mock(side_effect=KeyboardInterrupt)))  # The reader presses Ctrl+C.
    steps = STEPS_TO_COMPARE if "unity-bridge compare" in "".join(listings(page, "sh")) else STEPS
    for language, text in blocks(page):
        if language == "yaml":
            save_or_check(text)
        elif language == "sh":
            for words in filter(None, map(arguments_of, text.splitlines())):
                run(words, steps)
    named = re.findall(r"`(results/[\w/-]+\.onnx)`", page.read_text("utf-8"))
    assert [path for path in named if not Path(path).is_file()] == []
