"""What only some installations have. CI runs the suite with ML-Agents, and without it on a newer Python."""

import pytest

from unity_bridge.common import ml_agents

HAS_MLAGENTS = ml_agents.is_usable()
WHY = "needs ML-Agents, which is not installed on this Python"
needs_mlagents = pytest.mark.skipif(not HAS_MLAGENTS, reason=WHY)


def from_mlagents(module):
    """Skips the test, or at the top of a file all of them."""
    if not HAS_MLAGENTS:
        pytest.skip(WHY, allow_module_level=True)
    return __import__(module, fromlist=["*"])
