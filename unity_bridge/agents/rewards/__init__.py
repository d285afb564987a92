"""Rewards that are learned: GAIL, curiosity and RND. They know no agent; `training/feeds/` puts them around one."""
