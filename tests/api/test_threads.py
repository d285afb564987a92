"""Runs in the threads of one process."""

from concurrent.futures import ThreadPoolExecutor

import unity_bridge
from tests.support.commands import behavior
from tests.support.running import api_train
from tests.support.tasks import Counter


def test_a_second_run_is_refused_while_one_trains_and_leaves_it_undisturbed(tmp_path):
    def train(name, **keywords):
        result = api_train(tmp_path / name, {"default_settings": behavior(max_steps=400)}, Counter, seed=1, **keywords)
        return result.models["Counter"].read_bytes()

    errors = []

    class StartsAnother(unity_bridge.Callback):
        def on_start(self, learner):
            errors.append(thread.submit(train, "second").exception())

    with ThreadPoolExecutor(1) as thread:
        first = train("first", callbacks=[StartsAnother()])
        assert first == thread.submit(train, "afterwards").result()
    (error,) = errors
    assert isinstance(error, unity_bridge.BridgeError)
    assert "Another thread" in str(error)
    assert not (tmp_path / "second").exists()
