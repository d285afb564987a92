"""Scoring models: test episodes, intervals, ranking, the play-off and the best model. Nothing here learns."""
