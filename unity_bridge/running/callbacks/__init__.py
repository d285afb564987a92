"""The callbacks that a run has without being asked."""
