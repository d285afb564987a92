"""The gate, smooth control, small copies and difficulty levels, on Kart, PushBlock and Connect Four.

    python benchmarks/shipping.py Kart PushBlock            # every part, over three seeds
    python benchmarks/shipping.py ConnectFour --seeds 1
    python benchmarks/shipping.py Kart --parts gate levels
    python benchmarks/shipping.py                           # only prints the tables

One model is trained per scene and seed, on its sample config; PushBlock's only until it scores 4.5.
Every file that is made must pass `unity-bridge check`, and is scored again in a fresh scene with another seed.
Each result is saved as it ends, and is not measured again.
"""

import argparse
import functools
import logging
import statistics
import time
from pathlib import Path
from typing import Any, NamedTuple

from games import load, save
from harness import next_port, sample, seeds_of, seeds_parser

import unity_bridge
from unity_bridge.api.evaluation import playing
from unity_bridge.evaluation.model_card import read_card
from unity_bridge.export.unity_rules import check_model
from unity_bridge.shipping.gating import judge

SAVED = Path(__file__).with_suffix(".json")
Result = dict[str, Any]


class Scene(NamedTuple):
    config: str
    steps: int
    agents: int  # Models play in one large scene, which is quicker.
    episodes: int  # A file is scored again on this many.
    hidden_units: int  # This is the width of a copy with a quarter of the bytes.
    levels: tuple[float, ...]  # These are shares of the best score or, under self-play, of wins.
    breaks: tuple[dict[str, float], ...]  # These are the mock's parameters that break the game.
    parts: tuple[str, ...]


UNITS = tuple({"units": each} for each in (100, 3.6, 2.237, 0.447, 0.01))
SMOOTHED = ("smooth ppo", "smooth sac", "smooth auto")
COMMON = ("distill", "levels", "gate")
SCENES = {
    "Kart": Scene("kart/ppo", 150_000, 100, 200, 12, (0.6, 0.9), ({"flip": 1}, *UNITS), (*COMMON, *SMOOTHED)),
    "PushBlock": Scene("pushblock/ppo", 2_000_000, 32, 400, 32, (0.6, 0.9), ({"flip": 1},), (*COMMON, "stock")),
    "ConnectFour": Scene("connectfour/auto", 1_000_000, 100, 2000, 0, (0.25, 0.4), (), ("levels",)),
}
STOPS = {"PushBlock": {"reward": 4.5}}  # This is the score at which Unity counts it as solved.
TRAINERS: dict[str, Result] = {
    "ppo": {},
    "sac": {
        "trainer_type": "bridge_sac",
        "hyperparameters": {
            "steps_per_update": 8,
            "learning_rate": 1e-3,
            "tau": 0.02,
            "n_step": 3,
            "init_entcoef": 0.01,
            "buffer_init_steps": 2000,
        },
        "max_steps": 50_000,
    },
    "auto": {
        "trainer_type": "bridge_auto",
        "hyperparameters": {},
        "overrides": {"hyperparameters": {"steps_per_update": 12}},
        "reward_signals": {},
        "threaded": False,
        "max_steps": 40_000,
    },
}


class Study:
    """Trains and measures the models of one scene and seed."""

    def __init__(self, name: str, seed: int, arguments: argparse.Namespace) -> None:
        self._name, self._scene, self._seed = name, SCENES[name], seed
        self._results, self._stock, self._gates = arguments.results, arguments.stock, arguments.gates
        self._env = f"mock:{name}"

    def _trained(self, trainer: str = "ppo", smoothness: float = 0) -> Path:
        """Return the best model of a run, which is trained only once."""
        run = "-".join([self._name, str(self._seed), *[trainer] * (trainer != "ppo"), *["smooth"] * bool(smoothness)])
        if not (model := self._results / run / f"{self._name}-best.onnx").exists():
            own = sample(self._scene.config)["behaviors"][self._name] | {"max_steps": self._scene.steps}
            own |= TRAINERS[trainer]
            if smoothness:
                own["hyperparameters"] = own["hyperparameters"] | {"smoothness": smoothness}
            config = {"behaviors": {self._name: own}, "bridge": {"wandb": False, "stop": STOPS.get(self._name)}}
            where = {"results_dir": self._results, "run_id": run, "base_port": next_port(), "force": True}
            unity_bridge.train(config, self._env, seed=self._seed, **where)
        return model

    def _player(self, seed: int) -> Result:
        return {"seed": seed + self._seed, "base_port": next_port(), "env_args": ["--agents", str(self._scene.agents)]}

    @functools.cache  # noqa: B019
    def _scored(self, model: Path) -> Result:
        assert not check_model(model.read_bytes()).objections, model
        opponent = self._trained() if self._name == "ConnectFour" else None
        report = unity_bridge.evaluate(model, self._env, self._scene.episodes, opponent=opponent, **self._player(2000))
        own = {"score": report.mean_reward, "changes": report.action_changes, "bytes": model.stat().st_size}
        if opponent:
            return {"score": report.score, "wins": report.wins / report.episodes}
        return own | {"crashes": report.scene_stats.get("Crashes")}

    def gate(self) -> Result:
        """An unchanged build is tested again and again in one player, which saves starting it."""
        model = self._trained()
        card, broken = read_card(model, model.read_bytes()), {}
        with playing([model], self._env, 100, False, None, 100_000, **self._player(1000)) as scene:
            unchanged = [judge(scene, None, None, card) for _ in range(self._gates)]
        for parameters in self._scene.breaks:
            result = unity_bridge.gate(
                model, self._env, as_trained=True, environment_parameters=parameters, **self._player(1000)
            )
            names_values = any("In sensor" in each for each in result.problems)
            broken[str(parameters)] = {"passed": result.passed, "score": result.score, "names_values": names_values}
        passed = sum(each.passed for each in unchanged)
        bar = statistics.fmean(each.bar for each in unchanged)
        return {"stored": card.score, "bar": bar, "passed": passed, "of": self._gates, "broken": broken}

    def smooth(self, trainer: str) -> Result:
        return {name: self._scored(self._trained(trainer, each)) for name, each in (("plain", 0), ("smooth", 1))}

    def distill(self, teacher: Path) -> Result:
        out = self._results / f"{self._name}-{self._seed}-copy-of-{teacher.name}"
        width = self._scene.hidden_units
        unity_bridge.distill(teacher, self._env, out=out, hidden_units=width, force=True, **self._player(1000))
        return {"teacher": self._scored(teacher), "student": self._scored(out)}

    def levels(self) -> Result:
        model, best = self._trained(), None
        if self._name != "ConnectFour":
            best = self._scored(model)
        scores = [round(share * (best["score"] if best else 1), 2) for share in self._scene.levels]
        out = self._results / f"{self._name}-{self._seed}-levels"
        made = unity_bridge.levels(model, self._env, scores=scores, out=out, force=True, **self._player(1000))[1:]
        own = [{"target": x.target, "handicap": x.handicap, **self._scored(Path(x.path))} for x in made]
        return {"best": best, "levels": own}

    def measure(self, part: str) -> Result:
        if part in SMOOTHED:
            return self.smooth(part.split()[1])
        if part in ("distill", "stock"):
            return self.distill(self._stock if part == "stock" else self._trained())
        return getattr(self, part)()


def row(part: str, result: Result) -> str:
    if part == "gate":
        caught = [
            f"{change} {'MISSED' if each['passed'] else 'caught'}{', named' * each['names_values']}"
            for change, each in result["broken"].items()
        ]
        bar = f"stored {result['stored']:.2f}, bar {result['bar']:.2f}"
        return f"{result['passed']} of {result['of']} unchanged passed ({bar}); {'; '.join(caught)}"
    if part in SMOOTHED:
        (score, steering), (new, less) = ((x["score"], x["changes"][1]) for x in (result["plain"], result["smooth"]))
        changes = f"steering change {steering:.3f} to {less:.3f} ({less / steering - 1:+.0%})"
        return f"{changes}; score {score:.2f} to {new:.2f} ({new / score - 1:+.1%})"
    if part != "levels":
        old, new = result["teacher"], result["student"]
        score = f"score {old['score']:.2f} to {new['score']:.2f} ({new['score'] / old['score']:.1%})"
        return f"{score}; bytes {old['bytes']:,} to {new['bytes']:,} ({new['bytes'] / old['bytes']:.1%})"
    if not (best := result["best"]):
        return "; ".join(f"{x['target']}: wins {x['wins']:.3f}, with draws {x['score']:.3f}" for x in result["levels"])

    def flaws(each: Result) -> str:
        crashes = "" if each["crashes"] is None else f", crashes {each['crashes']:.2f}"
        return f"changes {' '.join(f'{x:.3f}' for x in each['changes'])}{crashes}"

    own = [
        f"{x['target']}: {x['score']:.2f} ({(x['score'] - x['target']) / best['score']:+.1%}), {flaws(x)}"
        for x in result["levels"]
    ]
    return "; ".join([f"best {best['score']:.2f}, {flaws(best)}", *own])


def main() -> None:
    parser = seeds_parser(__doc__, "shipping", seeds=3)
    parser.add_argument("scenes", nargs="*", metavar="SCENE", help=" or ".join(SCENES))
    parser.add_argument("--parts", nargs="+", choices=[*COMMON, *SMOOTHED, "stock"], metavar="PART")
    parser.add_argument("--stock", type=Path, metavar="PushBlock.onnx", help="Unity's own model, as one more teacher")
    parser.add_argument("--gates", type=int, default=34, help="tests of an unchanged build, per seed")
    parser.add_argument("--saved", type=Path, default=SAVED)
    parser.add_argument("--again", action="store_true")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    for scene in arguments.scenes:
        parts = [x for x in SCENES[scene].parts if x in (arguments.parts or [x]) and (x != "stock" or arguments.stock)]
        for seed in seeds_of(arguments):
            study = Study(scene, seed, arguments)
            for part in parts:
                key = [scene, part, str(seed)]
                if arguments.again or all(each["run"] != key for each in load(arguments.saved)):
                    start, result = time.process_time(), study.measure(part)
                    save(arguments.saved, {"run": key, **result})
                    print("Measured:", key, row(part, result), f"in {time.process_time() - start:.0f} s", flush=True)
    print("| Scene | Part | Seed | Result |\n|---|---|---|---|")
    for each in load(arguments.saved):
        print(f"| {' | '.join(each['run'])} | {row(each['run'][1], each)} |")


if __name__ == "__main__":
    main()
