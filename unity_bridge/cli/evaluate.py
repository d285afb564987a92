"""Play an exported model in a scene with onnxruntime, and report its mean reward."""

import argparse
import json
from pathlib import Path

from unity_bridge.cli.playing import add_playing_arguments, launch_of, load_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--opponent", type=Path, metavar="MODEL.onnx", help="it plays the other teams")
    add_playing_arguments(parser, episodes=100)


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from unity_bridge.metrics.intervals import estimate
    from unity_bridge.training.evaluation import Evaluation

    model = load_model(arguments.model, arguments.seed)
    # With another seed, or the two would draw the same random numbers.
    opponent = arguments.opponent and load_model(arguments.opponent, arguments.seed + 1)
    evaluation = Evaluation(model, arguments.behavior, arguments.deterministic, opponent)
    with launch_of(arguments) as launch:
        episodes = evaluation.play(launch, arguments.episodes, arguments.max_length)
    reward, length = estimate(episodes.rewards, np.mean), float(np.mean(episodes.lengths))
    further: dict[str, float] = {}
    if episodes.spec.group_size:
        further["mean_group_reward"] = float(np.mean([score.group_reward for score in episodes.scores]))
    if opponent:
        results = np.sign([score.last_reward for score in episodes.scores]).tolist()
        further |= {"wins": results.count(1), "draws": results.count(0), "losses": results.count(-1)}
    if arguments.json:
        report = {
            "behavior": episodes.spec.name,
            "episodes": len(episodes.rewards),
            "deterministic": arguments.deterministic,
            "mean_reward": reward.value,
            "interval": None if reward.low is None else [reward.low, reward.high],
            "mean_length": length,
            **further,
        }
        print(json.dumps(report, indent=2))
    else:
        interval = "" if reward.low is None else f" (95% interval {reward.low:.4g} to {reward.high:.4g})"
        print(f"{episodes.spec.name}, {len(episodes.rewards)} episodes")
        print(f"mean_reward {reward.value:.4g}{interval}\nmean_length {length:.1f}")
        for name, value in further.items():
            print(f"{name} {value:.6g}")
