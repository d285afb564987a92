"""Looking at runs: the one-page report, and TensorBoard with each run once."""
