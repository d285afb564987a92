"""Rewards that are learned: GAIL, curiosity and RND. They know no agent; `learning/updaters/` puts them around one."""
