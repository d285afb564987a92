"""Finds out why a scene is not learning: it gathers evidence, runs checks on it, and gives a verdict on the run."""
