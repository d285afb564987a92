"""The check that Gymnasium, an optional dependency, is installed."""

import importlib.util

from unity_bridge.common.errors import BridgeError


def require_gymnasium() -> None:
    """Raise BridgeError with the command that installs Gymnasium, if it is missing."""
    if importlib.util.find_spec("gymnasium") is None:
        raise BridgeError(
            'This needs Gymnasium, which comes with the gym extra. In Unity Bridge\'s folder, run: pip install ".[gym]"'
        )
