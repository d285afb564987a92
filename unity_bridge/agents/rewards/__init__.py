"""GAIL, curiosity and RND are learned rewards. `learning/updaters/` adds them to any algorithm."""
