"""Let a model play, and save its episodes as a demonstration."""

import argparse
from pathlib import Path

from unity_bridge.cli.playing import add_playing_arguments, playing_keywords
from unity_bridge.common.errors import BridgeError
from unity_bridge.common.files import write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the model, the demonstration file to write, and the scene to play in."""
    parser.add_argument("model", type=Path, metavar="MODEL.onnx", help="the model that plays")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.demo", help="the file to write")
    parser.add_argument("--force", action="store_true", help="overwrite the file if it exists")
    add_playing_arguments(parser, episodes=10)


def run(arguments: argparse.Namespace) -> None:
    """Play the episodes, write the demonstration, and print its size and mean reward."""
    from unity_bridge.api.evaluation import playing
    from unity_bridge.wire.demo_writing import Recording

    out = arguments.out
    if out.suffix != ".demo":
        raise BridgeError(f"ML-Agents reads only files that end in .demo. Try --out {out}.demo")
    if out.exists() and not arguments.force:
        raise BridgeError(f"{out} exists. Choose another file with --out, or overwrite it with --force.")
    recording = Recording()
    with playing([arguments.model], **playing_keywords(arguments)) as play:
        episodes = play(0, arguments.behavior, recording.add)
    write_atomically(out, recording.file(episodes.spec))
    mean = sum(episodes.rewards) / len(episodes.rewards)
    print(f"{out}: {len(episodes.rewards)} episodes, {sum(episodes.lengths):,} decisions, mean reward {mean:.4g}")
