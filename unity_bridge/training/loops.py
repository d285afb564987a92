"""The arrangement of Collectors and Learners that a run needs."""

from unity_bridge.training.async_loop import AsyncLoop
from unity_bridge.training.direct_loop import DirectLoop, Loop
from unity_bridge.training.run import Run
from unity_bridge.training.self_play_loop import SelfPlayLoop


def loop_for(run: Run) -> type[Loop]:
    if run.training and run.config.asynchronous:
        return AsyncLoop
    if run.training and any(settings.self_play for settings in run.config.ours.values()):
        return SelfPlayLoop
    return DirectLoop
