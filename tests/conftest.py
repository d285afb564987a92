import atexit
import gc
import logging
import os
import runpy
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest
import torch

from tests.support.commands import on_path
from tests.support.mock_threads import start_player
from tests.support.optional import HAS_MLAGENTS
from unity_bridge.networks.capture import parallel
from unity_bridge.running import session
from unity_bridge.wire import players
from unity_bridge.wire.process import PlayerProcess
from unity_bridge.wire.watchdog import Watchdog

# These import ML-Agents, and test nothing without it.
_OF_THE_HOST = ["host", "command/test_stock_runs.py", "mock/test_protocol.py", "running/test_stock_weights.py"]
collect_ignore = [] if HAS_MLAGENTS else _OF_THE_HOST
SHARED = Path(__file__).parents[2] / "shared" / "data"
START_UP = Path(__file__).parent / "support" / "start_up"

# Before anything reads them, and inherited by every process that a test starts.
for name in [name for name in os.environ if name.startswith(("WANDB_", "UNITY_BRIDGE_"))]:
    del os.environ[name]
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", RAY_worker_niceness="0")
os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")  # the second keeps it on loopback
_STATE = tempfile.TemporaryDirectory()  # Runs are noted as trusted here, and not in the user's home folder.
atexit.register(_STATE.cleanup)
os.environ.update(XDG_STATE_HOME=_STATE.name)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command compiles torch anew
os.environ.update(on_path(START_UP))
runpy.run_path(str(START_UP / "sitecustomize.py"))
torch.set_num_threads(1)
torch.backends.cudnn.allow_tf32 = False  # on a GPU, compare exports with full-precision results


def pytest_report_header():
    return [f"Left out, as ML-Agents is not installed: {', '.join(collect_ignore)}"] if collect_ignore else []


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk all that torch and Ray have imported


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the recordings from real Unity in ../shared/data, which are other people's files")
    return SHARED


@pytest.fixture(scope="session", autouse=True)
def _thrifty():
    """Mock players run in threads. Gradient steps keep to one core, because the other has a test of its own."""
    with pytest.MonkeyPatch.context() as patch:
        if sys.platform != "win32":  # Wine, which stands in for Windows, now and then crashes as a thread starts.
            patch.setattr(players, "PlayerProcess", start_player)
            patch.setattr(players, "Watchdog", mock.Mock)
        patch.setattr(parallel, "_CORES", 1)
        yield


@pytest.fixture(scope="session", autouse=True)
def _steady():
    """A run in this process that is given no seed always draws the same one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(session, "DRAWN_SEEDS", 1)
        yield


@pytest.fixture
def player_processes(monkeypatch):
    """Every player of this test is a process, as it is for users."""
    monkeypatch.setattr(players, "PlayerProcess", PlayerProcess)
    monkeypatch.setattr(players, "Watchdog", Watchdog)


@pytest.fixture(autouse=True)
def _seeded_and_audible(caplog):
    torch.manual_seed(0)
    # The commands give this logger a handler of its own, which would hide it from caplog.
    logger = logging.getLogger("unity_bridge")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.INFO)
    yield
    # A run outlives a fault in its diagnosis, but a test must not.
    assert not [each.exc_info for each in caplog.get_records("call") if "diagnosis has failed" in each.getMessage()]
