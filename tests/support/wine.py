"""Marks for the tests that Wine cannot run, though Windows can."""

import ctypes
import sys

import pytest

_IS_WINE = sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version")

lists_sockets = pytest.mark.skipif(_IS_WINE, reason="under Wine, psutil lists no sockets")
