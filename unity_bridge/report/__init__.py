"""Shows runs to the user: as a one-page report, as a comparison, and in TensorBoard."""
