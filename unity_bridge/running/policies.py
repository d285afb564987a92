"""From a Learner to a policy that acts for it."""

from unity_bridge.collecting.policies import TorchPolicy
from unity_bridge.experience.steps import EVALUATION, TRAIN
from unity_bridge.learning.learner import Learner
from unity_bridge.networks.actor import ActionMode


def policy_of(learner: Learner, role: int = TRAIN) -> TorchPolicy:
    """Return a policy with the Learner's weights. Only training explores; evaluation takes the likeliest actions."""
    mode: ActionMode = "best" if role == EVALUATION else "explore" if role == TRAIN and learner.learns else "sample"
    return TorchPolicy(learner.agent.actor, learner.version, learner.acting_device, mode, role)
