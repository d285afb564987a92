"""How much of a trained model is kept when its scene, its network or its trainer changes.

    python benchmarks/changes.py Kart PushBlock            # every kind of change, over three seeds
    python benchmarks/changes.py Kart --kinds rays memory
    python benchmarks/changes.py                           # only prints the table

One model is trained per scene and seed. Each change then gets a short run with --initialize-from or --resume. The
first model that it exports is scored, with one from its middle and the last, sampling their actions as Unity does. A
change that should make a higher score possible also gets a fresh run, five times as long. Each result is saved as it
ends, and a run that has one is skipped.
"""

import logging
import statistics
import time
from pathlib import Path
from shutil import copytree, rmtree
from typing import Any, NamedTuple

from games import load, save
from harness import learn, next_port, sample, seeds_of, seeds_parser

import unity_bridge
from unity_bridge.api.evaluation import playing
from unity_bridge.diagnosis.record import read_record

SAVED = Path(__file__).with_suffix(".json")
AGENTS = 64  # Models are scored in one large scene, which is quicker.
FIRST_EXPORT, SHORT_RUN = 2000, 16_000  # These are steps. PPO has not updated by the first.
Settings = dict[str, Any]


class Scene(NamedTuple):
    ppo: Settings
    steps: int  # A fresh run takes this many.
    episodes: int


# Unity's own settings need a million steps to be sure of a good PushBlock model, and a poor one has little to lose.
QUICK = {"batch_size": 256, "buffer_size": 2048, "learning_rate": 1e-3, "num_epoch": 4, "beta": 0.03, "lambd": 0.9}
PUSH_BLOCK = {
    "trainer_type": "bridge_ppo",
    "hyperparameters": QUICK,
    "network_settings": {"normalize": True, "hidden_units": 128},
    "time_horizon": 128,
}
SCENES = {
    "Kart": Scene(sample("kart/ppo")["behaviors"]["Kart"], 150_000, 64),
    "PushBlock": Scene(PUSH_BLOCK, 250_000, 128),
}
SMALL = {"hidden_units": 64}
AUTO = {"trainer_type": "bridge_auto", "overrides": {"hyperparameters": {"steps_per_update": 12}}}
DSAC = {"trainer_type": "bridge_dsac", "hyperparameters": {"steps_per_update": 12}, "network_settings": SMALL}


class Kind(NamedTuple):
    parameters: Settings = {}  # noqa: RUF012  These are the mock's environment parameters after the change.
    network: Settings = {}  # noqa: RUF012
    trainer: Settings | None = None
    source: str = "ppo"  # This is "ppo", "stock", or another kind, whose run is then the one to start from.
    widens: bool = False  # The hidden layers become twice as wide.
    may_gain: bool = False
    resumes: bool = False
    flags: tuple[str, ...] = ()


KINDS = {
    "values": Kind({"extra_values": 4}),
    "stacks": Kind({"stacks": 4}),
    "sensor": Kind({"rear_sensor": 1}),
    "rays": Kind({"rays": 6}),
    "tag": Kind({"extra_tag": 1}),
    "choice": Kind({"boost_choice": 1}, may_gain=True),
    "branch": Kind({"boost_branch": 1}, may_gain=True),
    "action": Kind({"boost_action": 1}, may_gain=True),
    "fewer values": Kind(source="values"),
    "wider": Kind(widens=True),
    "deeper": Kind(network={"num_layers": 3}),
    "memory": Kind(network={"memory": {"sequence_length": 16, "memory_size": 64}}),
    "smaller rewards": Kind(flags=("--reward-scale", "0.001")),
    "stock to ppo": Kind(source="stock"),
    "ppo to auto": Kind(trainer=AUTO),
    "ppo to dsac": Kind(trainer=DSAC),
    "auto to dsac": Kind(trainer=DSAC, source="ppo to auto"),
    "auto to ppo": Kind(source="ppo to auto"),
    "resume": Kind(resumes=True),
    "resume, flipped": Kind({"flip": 1}, resumes=True),
    "resume, units": Kind({"units": 100}, resumes=True),
    "resume, rewards": Kind(resumes=True, flags=("--reward-scale", "10")),
}
# Kart has no branch that a choice could join unless it is `discrete`, and PushBlock has no vector to change units of.
SOURCE_PARAMETERS = {("Kart", "choice"): {"discrete": 1}}
NOT_APPLICABLE = {("PushBlock", "resume, units")}


class Study:
    """Trains and scores the runs of one scene and seed."""

    def __init__(self, name: str, seed: int, results: Path) -> None:
        self._name, self._scene, self._seed = name, SCENES[name], seed
        self._folder = results / f"{name}-{seed}"

    def _config(self, settings: Settings, steps: int, parameters: Settings, interval: int = 10**9) -> Settings:
        timing = {
            "max_steps": steps,
            "checkpoint_interval": interval,
            "keep_checkpoints": 0,
            "summary_freq": 2000,
        }
        bridge = {"playoff": False, "wandb": False}
        return {"behaviors": {self._name: settings | timing}, "environment_parameters": parameters, "bridge": bridge}

    def _train(self, run: str, config: Settings, flags: tuple[str, ...] = (), **keywords: Any) -> Path:
        where = {"results_dir": self._folder, "run_id": run, "base_port": next_port(), "env_args": list(flags)}
        return unity_bridge.train(config, f"mock:{self._name}", seed=self._seed, **where, **keywords).folder

    def _scores(self, models: list[Path]) -> list[float]:
        """Score models under their run's parameters, and with rewards of the usual size."""
        player = {"seed": 1000 + self._seed, "base_port": next_port(), "env_args": ["--agents", str(AGENTS)]}
        with playing(models, f"mock:{self._name}", self._scene.episodes, False, None, 100_000, **player) as play:
            return [round(statistics.fmean(play(n, None, None).rewards), 3) for n in range(len(models))]

    def _last_score(self, run: Path) -> float:
        if not (noted := run / "score.txt").exists():
            noted.write_text(str(self._scores([run / f"{self._name}.onnx"])[0]), encoding="utf-8")
        return float(noted.read_text(encoding="utf-8"))

    def _fresh(self, trainer_type: str, parameters: Settings) -> Path:
        """Return the folder of a run from scratch, which is trained only once."""
        run = self._folder / "-".join(["fresh", trainer_type, *parameters])
        config = self._config(self._scene.ppo | {"trainer_type": trainer_type}, self._scene.steps, parameters)
        if not (run / "score.txt").exists():
            if trainer_type == "ppo":
                learn(config, self._name, run, self._seed)
            else:
                self._train(run.name, config, force=True)
        return run

    def _exported(self, run: Path, after: int = 0) -> dict[int, Path]:
        found = {
            int(path.stem.rpartition("-")[2]): path for path in (run / self._name).glob(f"{self._name}-[0-9]*.onnx")
        }
        steps = sorted(step for step in found if step > after)
        return {step - after: found[step] for step in (steps[0], steps[len(steps) // 2], steps[-1])}

    def measure(self, name: str) -> Settings:
        """Make one change, and return the old model's score and those of the models that follow."""
        kind, scene, run = KINDS[name], self._scene, name.replace(",", "").replace(" ", "-")
        before = SOURCE_PARAMETERS.get((self._name, name), {})
        source = self._folder / kind.source.replace(" ", "-")
        if kind.source not in KINDS:
            source = self._fresh("ppo" if kind.source == "stock" else "bridge_ppo", before)
        network = scene.ppo["network_settings"] | kind.network
        network["hidden_units"] *= 1 + kind.widens
        settings = kind.trainer or scene.ppo | {"network_settings": network}
        steps = scene.steps // 5 if kind.may_gain or kind.resumes else SHORT_RUN
        parameters = before | kind.parameters
        result: Settings = {"old": self._last_score(source)}
        if kind.resumes:
            rmtree(self._folder / run, ignore_errors=True)
            copytree(source, self._folder / run)
            folder = self._train(run, self._config(settings, scene.steps + steps, parameters), kind.flags, resume=True)
            record = read_record(folder / self._name)
            assert record is not None
            models = self._exported(folder, after=scene.steps)
            result["noticed_after"] = (at := record.setup.scene_changed_at) and at - scene.steps
        else:
            config = self._config(settings, steps, parameters, FIRST_EXPORT)
            folder = self._train(run, config, kind.flags, initialize_from=source.name, force=True)
            models = self._exported(folder)
        result["curve"] = list(zip(models, self._scores(list(models.values())), strict=True))
        (folder / "score.txt").write_text(str(result["curve"][-1][1]), encoding="utf-8")
        if kind.may_gain:
            result["fresh"] = self._last_score(self._fresh("bridge_ppo", parameters))
        return result


def table(results: list[Settings]) -> str:
    lines = ["| Scene | Change | Old score | First model, % | Lowest, % | Last, % | Also |", "|---" * 7 + "|"]
    for scene in SCENES:
        for kind in KINDS:
            if not (own := [each for each in results if each["run"][:2] == [scene, kind]]):
                continue
            shares = [[100 * score / each["old"] for _, score in each["curve"]] for each in own]
            columns = [[f"{each['old']:.2f}" for each in own]]
            columns += [[f"{pick(each):.0f}" for each in shares] for pick in (lambda x: x[0], min, lambda x: x[-1])]
            also = [f"fresh {100 * each['fresh'] / each['old']:.0f}%" for each in own if "fresh" in each]
            steps = [each["noticed_after"] for each in own if "noticed_after" in each]
            also += [f"noticed after {each:,}" if each else "no finding" for each in steps]
            lines.append(f"| {' | '.join([scene, kind, *('; '.join(each) for each in (*columns, also))])} |")
    return "\n".join(lines)


def main() -> None:
    parser = seeds_parser(__doc__, "changes", seeds=3)
    parser.add_argument("scenes", nargs="*", metavar="SCENE", help=" or ".join(SCENES))
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS), metavar="KIND", help="; ".join(KINDS))
    parser.add_argument("--saved", type=Path, default=SAVED)
    parser.add_argument("--again", action="store_true")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    for scene in arguments.scenes:
        for seed in seeds_of(arguments):
            study = Study(scene, seed, arguments.results)
            for kind in (each for each in arguments.kinds if (scene, each) not in NOT_APPLICABLE):
                key = [scene, kind, str(seed)]
                if arguments.again or all(each["run"] != key for each in load(arguments.saved)):
                    start, result = time.process_time(), study.measure(kind)
                    save(arguments.saved, {"run": key, **result})
                    print("Measured:", key, result, f"in {time.process_time() - start:.0f} s of CPU", flush=True)
    print(table(load(arguments.saved)))


if __name__ == "__main__":
    main()
