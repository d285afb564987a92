import pytest

from tests.changes import cues


@pytest.fixture(scope="session")
def learned(tmp_path_factory):
    """The folder of a run that has learned Cues, and has a best model."""
    bridge = {"evaluation": {"interval": cues.STEPS, "episodes": 20}}
    return cues.train(tmp_path_factory.mktemp("cues"), cues.STEPS, bridge=bridge).folder
