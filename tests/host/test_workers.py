"""What is replaced inside ML-Agents' workers, tried in this process."""

import contextlib
import pickle
from types import SimpleNamespace

import psutil
import pytest
from mlagents_envs import base_env, environment
from mlagents_envs.rpc_communicator import RpcCommunicator

from tests.support import wine
from tests.wire.test_codec import NAME, message_of
from tests.wire.test_packages import PACKAGES, assert_pictures, scene
from unity_bridge.common.errors import SceneError
from unity_bridge.host import workers
from unity_bridge.host.images import correct_images
from unity_bridge.host.trajectories import spec_from_host
from unity_bridge.wire.ports import any_free_port

BEHAVIOR = "a/b?c"


@pytest.fixture(autouse=True)
def _put_back_afterwards(monkeypatch):
    for owner, name in (
        (environment, "steps_from_proto"),
        (environment.UnityEnvironment, "_update_behavior_specs"),
        (RpcCommunicator, "create_server"),
    ):
        monkeypatch.setattr(owner, name, getattr(owner, name))


def read(package, *entries, is_ours=True):
    """The spec as the trainer's process gets it, the decision steps and the terminal steps."""
    correct_images(lambda name: is_ours, warns=False)
    output, env = message_of(*entries).unity_output, SimpleNamespace(_env_specs={})
    output.rl_initialization_output.package_version = package
    environment.UnityEnvironment._update_behavior_specs(env, output)
    spec = env._env_specs[NAME]
    return pickle.loads(pickle.dumps(spec)), *environment.steps_from_proto(
        output.rl_output.agentInfos[NAME].value, spec
    )


@pytest.mark.parametrize("package", PACKAGES)
def test_a_bridge_trainer_gets_every_image_as_a_model_does(package):
    (last, last_pictures), (sent, pictures) = scene(package), scene(package)
    spec, deciding, ended = read(package, {"observations": last, "done": True}, {"observations": sent})
    assert_pictures(deciding.obs, pictures)
    assert_pictures(ended.obs, last_pictures)
    assert [sensor.shape for sensor in spec_from_host(BEHAVIOR, spec).sensors] == [each.shape for each in pictures]


def test_a_stock_trainer_gets_what_ml_agents_reads():
    entry, read_as_stock = {"observations": scene("4.0.0")[0][:4]}, environment.steps_from_proto
    spec, deciding, _ = read("4.0.0", entry, is_ours=False)
    stock = read_as_stock(message_of(entry).unity_output.rl_output.agentInfos[NAME].value, spec)[0]
    assert_pictures(deciding.obs, [each[0] for each in stock.obs])
    assert not spec_from_host(BEHAVIOR, spec).corrects_images


def test_images_that_no_worker_has_checked_are_refused():
    spec = read("4.0.0", {"observations": scene("4.0.0")[0][:1]})[0]
    with pytest.raises(SceneError, match=r"cannot be corrected.*unity-bridge train"):
        spec_from_host(BEHAVIOR, base_env.BehaviorSpec(*spec))


def test_a_named_behaviour_outranks_default_settings():
    settings = workers.WorkerSettings(is_ours={None: True, "Stock": False})
    assert [settings.has_bridge_trainer(name) for name in ("Stock", "Other")] == [False, True]


@pytest.mark.parametrize(("listen", "expected"), [(None, {"127.0.0.1", "::1"}), (["127.0.0.1"], {"127.0.0.1"})])
@wine.lists_sockets
def test_only_the_chosen_addresses_are_listened_on(listen, expected):
    workers._listen_on(listen)
    with contextlib.closing(RpcCommunicator(base_port=(port := any_free_port()))):
        listening = [each.laddr for each in psutil.Process().net_connections() if each.status == psutil.CONN_LISTEN]
    assert {"127.0.0.1"} <= {each.ip.removeprefix("::ffff:") for each in listening if each.port == port} <= expected
