"""The layers that a run gets where its config does not name them."""

import pytest

from tests.running.test_agents_in_runs import small
from tests.running.test_learner import trained

MEMORY = {"memory": {"memory_size": 8, "sequence_length": 4}, "hidden_units": 8}
PLAIN = {"layer_norm": False, "memory_skip": False}


def layers_of(folder, trainer="bridge_ppo", network=MEMORY, own=None, **run):
    """Whether the agent has layer normalisation, a skip past its LSTM and a shared critic."""
    learner = trained(folder, 1, settings=small(trainer, **own or {}) | {"network_settings": network}, **run)
    network, shared = learner.agent.actor.network, getattr(learner.agent.settings, "shared_critic", False)
    return bool(network.layer_norm), learner.agent.actor.body.after_memory is not None, bool(shared)


@pytest.mark.parametrize(
    ("trainer", "network", "own", "expected"),
    [
        ("bridge_ppo", MEMORY, {}, (True, True, True)),
        ("bridge_ppo", MEMORY | {"layer_norm": False}, {"shared_critic": False}, (False, True, False)),
        ("bridge_ppo", {"hidden_units": 8}, {}, (False, False, False)),
        ("bridge_sac", MEMORY, {}, (False, False, False)),
    ],
    ids=["memory", "the config decides", "no memory", "another trainer"],
)
def test_only_a_new_ppo_run_with_memory_gets_more_layers(tmp_path, trainer, network, own, expected):
    assert layers_of(tmp_path, trainer, network, own) == expected


@pytest.mark.parametrize("had_them", [False, True])
def test_a_run_keeps_the_layers_of_the_weights_that_it_starts_from(tmp_path, caplog, had_them):
    first = {} if had_them else {"network": MEMORY | PLAIN, "own": {"shared_critic": False}}
    assert layers_of(tmp_path / "old", **first) == (had_them,) * 3
    assert layers_of(tmp_path / "old", resume=True) == (had_them,) * 3
    assert layers_of(tmp_path / "new", initialize_from=tmp_path / "old") == (had_them,) * 3
    assert "teaches it first" not in caplog.text
