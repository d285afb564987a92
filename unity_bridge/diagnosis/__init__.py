"""Why a scene is not learning: the evidence, the checks on it, and the verdict on a run."""
