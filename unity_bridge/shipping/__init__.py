"""From a trained model to a shipped game: a gate for builds, a small copy, and difficulty levels."""
