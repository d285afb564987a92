"""Updaters decide when an agent takes gradient steps, and on which rows."""
