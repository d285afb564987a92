"""What Wine lacks. On real Windows these tests run."""

import ctypes
import sys

import pytest

UNDER_WINE = sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version")

lists_sockets = pytest.mark.skipif(UNDER_WINE, reason="psutil sees no sockets under Wine")
sends_large_messages = pytest.mark.skipif(UNDER_WINE, reason="under Wine, any gRPC server stalls on a message of 4 MiB")
sends_ctrl_break = pytest.mark.skipif(UNDER_WINE, reason="Wine cannot send Ctrl+Break")
imports_wandb = pytest.mark.skipif(UNDER_WINE, reason="wandb needs bcryptprimitives.dll, which Wine 8 lacks")
