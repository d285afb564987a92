"""This module lists the combinations of features that cannot work. `check`, a run and the docs all use its table."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from unity_bridge.agents.dqn import DQN
from unity_bridge.agents.masac import MASAC
from unity_bridge.agents.registry import agent_types
from unity_bridge.config.behavior import BehaviorSettings

# A behaviour's settings ask for these features.
A3C, OTHER_TRAINER, TEAM_TRAINER = "bridge_a3c", "another bridge trainer", "a team trainer"
SELF_PLAY, DEMONSTRATIONS, LEARNED_REWARDS = "self_play", "demonstrations", "learned rewards"
CTCE, CTDE_MASAC = "scheme: ctce", "bridge_masac under ctde"
DEMOS_IN_REPLAY = "hyperparameters: demo_path"
CRITIC_ONLY, SHARED_CRITIC, Q_LEARNING = "critic_only", "shared_critic", "bridge_dqn"
# The config as a whole asks for these.
EVALUATION, STOP, LOCKSTEP, CLUSTER = (f"bridge: {key}" for key in ("evaluation", "stop", "lockstep", "cluster"))
PARAMETERS, GROUP_LESSON, ONLY_STOCK = "environment_parameters", "measure: group_reward", "only stock trainers"
# These depend on how the run is started.
HOST_LOOP, EDITOR, FUNCTION_ENV, SEVERAL_PLAYERS = "the host loop", "the Editor", "a function as env", "--num-envs"


class Conflict(NamedTuple):
    """These features cannot be used together. The error is shown at the line of the first one."""

    features: tuple[str, ...]
    reason: str
    fix: str
    in_one_behavior: bool = False


_GO_DIRECT = "Give every behaviour a bridge trainer, and leave UNITY_BRIDGE_LOOP unset"
_NO_TICKS = "only the direct loop knows who decided together"
_THIS_PROCESS = "that environment runs in the caller's process"

CONFLICTS = (
    *(
        Conflict((feature, ONLY_STOCK), "it is for bridge trainers", "Remove it, or change trainer_type")
        for feature in (EVALUATION, STOP, LOCKSTEP, CLUSTER)
    ),
    *(
        Conflict((feature, HOST_LOOP), "it needs the direct loop, which runs the players itself", _GO_DIRECT)
        for feature in (EVALUATION, LOCKSTEP, CLUSTER)
    ),
    Conflict((A3C, HOST_LOOP), "it needs the direct loop, where its workers own the players", "Use bridge_a2c"),
    Conflict((GROUP_LESSON, HOST_LOOP), "ML-Agents' curriculum knows no group reward", _GO_DIRECT),
    Conflict((TEAM_TRAINER, HOST_LOOP), _NO_TICKS, f"{_GO_DIRECT}; or use stock poca"),
    Conflict((SELF_PLAY, HOST_LOOP), _NO_TICKS, f"{_GO_DIRECT}; or give this behaviour a stock trainer"),
    Conflict((A3C, OTHER_TRAINER), "its workers serve no other", "Use it for every behaviour, or use bridge_a2c"),
    Conflict((SELF_PLAY, A3C), "its workers do not wait for a change of teams", "Use bridge_a2c"),
    Conflict((LOCKSTEP, A3C), "its workers never wait", "Use bridge_a2c, or remove lockstep"),
    Conflict((EVALUATION, A3C, EDITOR), "a worker cannot share the Editor", "Use a build, or bridge_a2c"),
    Conflict(
        (EVALUATION, SELF_PLAY),
        "a reward depends on the opponent, so it cannot rank models",
        "Remove evaluation, watch diagnostics/rating, and let models meet with unity-bridge eval --opponent",
    ),
    Conflict((CLUSTER, A3C), "its workers share one machine's memory", "Use bridge_a2c"),
    Conflict((CLUSTER, SELF_PLAY), "all players must change teams at one moment", "Use --num-envs on one machine"),
    Conflict((CLUSTER, LOCKSTEP), "collectors never wait for each other", "Remove one of them"),
    Conflict((CLUSTER, EDITOR), "a cluster starts its own players", "Give it a build with --env, or remove cluster"),
    Conflict((SEVERAL_PLAYERS, EDITOR), "the Editor is one player", "Give a build with --env, or leave the flag out"),
    Conflict((CLUSTER, FUNCTION_ENV), _THIS_PROCESS, "Register it with Gymnasium, and use gym:MODULE:ID"),
    Conflict((A3C, FUNCTION_ENV), _THIS_PROCESS, "Use bridge_a2c"),
    Conflict((PARAMETERS, FUNCTION_ENV), "only a Unity scene reads them", "Set them in the function"),
    Conflict(
        (CTCE, DEMONSTRATIONS), "a demonstration is one agent's, and this policy a team's", "Use ctde or dtde", True
    ),
    Conflict(
        (LEARNED_REWARDS, CTDE_MASAC),
        "they judge one agent's steps, and this replay holds a team's",
        "Use bridge_mappo, or dtde",
        True,
    ),
    Conflict(
        (DEMOS_IN_REPLAY, LEARNED_REWARDS),
        "they would learn from the demonstrations as if those were the agent's own steps",
        "Remove one of them, or use behavioral_cloning",
        True,
    ),
    Conflict((CRITIC_ONLY, SHARED_CRITIC), "that critic sees only what the actor sees", "Remove shared_critic", True),
    Conflict((CRITIC_ONLY, Q_LEARNING), "its critic is the model", "Use bridge_sac", True),
    Conflict((CRITIC_ONLY, CTCE), "that policy reads all of a team's sensors", "Use ctde or dtde", True),
)


class Use(NamedTuple):
    """This records the line that asks for a feature, and a detail for the error message."""

    line: int = 0
    detail: str = ""


def features_of(settings: BehaviorSettings) -> dict[str, str]:
    """Return the features that a behaviour uses, each with the key that asks for it."""
    trainer, scheme = agent_types()[settings.trainer_type], getattr(settings.hyperparameters, "scheme", None)
    features = {
        (A3C if trainer.asynchronous else OTHER_TRAINER, "trainer_type"): True,
        (TEAM_TRAINER, "trainer_type"): trainer.for_teams,
        (SELF_PLAY, "self_play"): settings.self_play,
        (CTCE, "hyperparameters"): trainer.for_teams and scheme == "ctce",
        (CTDE_MASAC, "trainer_type"): issubclass(trainer, MASAC) and scheme == "ctde",
        (DEMONSTRATIONS, "reward_signals"): settings.demo_paths,
        (LEARNED_REWARDS, "reward_signals"): settings.reward_signals.learned(),
        (DEMOS_IN_REPLAY, "hyperparameters"): getattr(settings.hyperparameters, "demo_path", None),
        (CRITIC_ONLY, "network_settings"): settings.network_settings.critic_only,
        (SHARED_CRITIC, "hyperparameters"): getattr(settings.hyperparameters, SHARED_CRITIC, False)
        and scheme != "ctde",
        (Q_LEARNING, "trainer_type"): issubclass(trainer, DQN),
    }
    return dict(use for use, is_used in features.items() if is_used)


def conflicts_in(run: Mapping[str, Use], behaviors: list[dict[str, Use]]) -> Iterator[tuple[int, str]]:
    """Yield the line and the message of each conflict among the features of a run and its behaviours."""
    everything = {feature: use for each in (*reversed(behaviors), run) for feature, use in each.items()}
    for conflict in CONFLICTS:
        for uses in behaviors if conflict.in_one_behavior else [everything]:
            if uses.keys() >= set(conflict.features):
                first, *others = (f"{name} ({uses[name].detail})".removesuffix(" ()") for name in conflict.features)
                message = f"{first} cannot run with {' and '.join(others)}: {conflict.reason}. {conflict.fix}."
                yield uses[conflict.features[0]].line, message
