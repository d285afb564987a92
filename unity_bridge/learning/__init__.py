"""The Learner: from Transitions to gradient steps, summaries and checkpoints. It needs no Unity and no ML-Agents."""
