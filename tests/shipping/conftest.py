import functools

import pytest

from tests.running.test_playoff import QUICK, UNHURRIED
from tests.shipping.drive import Drive
from tests.support.commands import behavior
from tests.support.running import api_train
from unity_bridge.evaluation import race


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Gives the folder of a run on Drive, with continuous or with discrete actions."""

    @functools.cache
    def run(is_discrete):
        config = {"behaviors": {"Drive": behavior(hyperparameters=QUICK, max_steps=3000)}, "bridge": UNHURRIED}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(race, "MOST_EPISODES", 24)
            make = functools.partial(Drive, is_discrete)
            return api_train(tmp_path_factory.mktemp("drive"), config, make, num_envs=8, seed=0).folder

    return run
