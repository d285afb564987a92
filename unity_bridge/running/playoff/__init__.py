"""The end of a run: a few candidates play fresh episodes, and the winner is the model to ship."""
