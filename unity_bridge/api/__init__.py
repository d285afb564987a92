"""The public functions: `train`, `load` and `evaluate`."""
