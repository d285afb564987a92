"""Runs A3C's worker processes, as an adapter around the Runner. The algorithm itself is in `agents/a3c.py`."""
