"""How strong an opponent `bridge_auto` makes, given nothing but `max_steps` and `self_play: {}`.

    python benchmarks/opponents.py ConnectFour SoccerTwos --seeds 3 --unity FOLDER
    python benchmarks/opponents.py             # only prints the table

On ConnectFour, a run's best model plays a rule that it has never met, and then itself. On SoccerTwos it plays the first
model that stock `poca` exports on Unity's config after as many seconds. `games.py` trains that one, on the first seed
only, and FOLDER is as there. Each result is saved with its commit as it ends, and is skipped unless --again is given.
"""

import argparse
from pathlib import Path

import games
import numpy as np
import psutil
from harness import learn, seeds_of, seeds_parser

import unity_bridge
from unity_bridge.api.evaluation import playing
from unity_bridge.mock.scenes.connect_four import COLUMNS, LINES, ROWS

SAVED = Path(__file__).with_suffix(".json")
STEPS = {"ConnectFour": 1_000_000, "SoccerTwos": 2_500_000}
AGAINST_THE_RULE, GAMES, MATCHES = 2000, 400, 192


def different_games(path: Path) -> int:
    """Return the number of different last positions when a ConnectFour model plays itself. Each side begins half."""
    model, positions = unity_bridge.load(path, seed=0), set()
    for game in range(GAMES):
        discs, heights, side = np.zeros((2, ROWS * COLUMNS), np.float32), np.zeros(COLUMNS, int), game % 2
        while heights.min() < ROWS and not discs[:, LINES].all(axis=2).any():
            column, _ = model.predict(discs[[side, 1 - side]].ravel(), deterministic=False, action_mask=heights < ROWS)
            discs[side, heights[column] * COLUMNS + column] = 1
            heights[column], side = heights[column] + 1, 1 - side
        positions.add(discs.tobytes())
    return len(positions)


def connect_four(model: Path) -> games.Result:
    scene = {"environment_parameters": {"opponent": 1}, "seed": 1000}
    with playing([model], "mock:ConnectFour", AGAINST_THE_RULE, False, None, ROWS * COLUMNS, **scene) as play:
        wins = np.mean(np.array(play(0, None, None).rewards) > 0)
    return {"wins": round(float(wins), 3), "different_games": different_games(model)}


def soccer(model: Path, seconds: float, arguments: argparse.Namespace) -> games.Result:
    name, seed = "SoccerTwos", arguments.first_seed
    stocks = argparse.Namespace(**vars(arguments) | {"saved": arguments.games, "minutes": seconds / 60})

    def stocks_result() -> games.Result:
        return next((each for each in games.load(stocks.saved) if each["run"] == [name, "poca", str(seed)]), {})

    games.measure(name, "poca", seed, stocks_result(), stocks)
    step, took, _ = next(point for point in stocks_result()["curve"] if point[1] >= seconds)
    rivals = {
        "stock": games.exports(arguments.results / f"{name}-poca-{seed}", name)[step],
        "unity": next(arguments.unity.rglob(f"{name}.onnx")),
    }
    scene = {"seed": 1000, "env_args": ["--agents", "96"]}
    reports = {
        key: unity_bridge.evaluate(model, f"mock:{name}", MATCHES, opponent=x, **scene) for key, x in rivals.items()
    }
    scores = {key: [each.wins, each.draws, each.losses] for key, each in reports.items()}
    return {"stock_steps": step, "stock_seconds": took, **scores}


def measure(name: str, seed: int, arguments: argparse.Namespace) -> None:
    settings = {"trainer_type": "bridge_auto", "max_steps": STEPS[name], "self_play": {}}
    run = arguments.results / f"{name}-bridge_auto-{seed}"
    seconds = learn({"behaviors": {name: settings}, "bridge": {"wandb": False}}, name, run, seed)
    model = run / f"{name}-best.onnx"
    result = connect_four(model) if name == "ConnectFour" else soccer(model, seconds, arguments)
    print(name, seed, result, flush=True)
    games.save(arguments.saved, {"run": [name, str(seed)], "seconds": round(seconds), **result})


def table(results: list[games.Result]) -> str:
    lines = ["| Game | Seed | Seconds | Result |", "|---" * 4 + "|"]
    for each in results:
        if each["run"][0] == "ConnectFour":
            words = f"wins {each['wins']:.2f} against the rule; {each['different_games']} different games in {GAMES}"
        else:
            words = "; ".join(f"{'-'.join(map(str, each[key]))} against {key}" for key in ("stock", "unity"))
        lines.append(f"| {' | '.join(each['run'])} | {each['seconds']} | {words} |")
    return "\n".join(lines)


def main() -> None:
    parser = seeds_parser(__doc__, "opponents", seeds=3)
    parser.add_argument("names", nargs="*", metavar="GAME", help=", ".join(STEPS))
    parser.add_argument("--unity", type=Path, default=games.UNITY, metavar="FOLDER")
    parser.add_argument("--core", type=int, help="keep each run and its player on this one core")
    parser.add_argument("--saved", type=Path, default=SAVED)
    parser.add_argument("--games", type=Path, default=games.SAVED, help="where stock's runs are saved")
    parser.add_argument("--again", action="store_true")
    arguments = parser.parse_args()
    if arguments.core is not None:
        psutil.Process().cpu_affinity([arguments.core])
    done = [] if arguments.again else [each["run"] for each in games.load(arguments.saved)]
    for name in arguments.names:
        for seed in (each for each in seeds_of(arguments) if [name, str(each)] not in done):
            measure(name, seed, arguments)
    print(table(games.load(arguments.saved)))


if __name__ == "__main__":
    main()
