"""What a run stores: checkpoints, their migrations, warm starts, and the run's folder."""
