"""A seeded model draws the same actions whatever other threads load at the same time."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.agents.test_capture import agent_for
from tests.support.experience import VECTOR
from unity_bridge.export import tensor_names as names
from unity_bridge.export.exporter import export_onnx
from unity_bridge.export.onnx_model import OnnxModel


def test_two_threads_each_get_their_own_seed(monkeypatch):
    onnxruntime = pytest.importorskip("onnxruntime")
    content = export_onnx(agent_for("ppo", (VECTOR,)).actor)

    def first_draw(seed):
        return OnnxModel(content, seed).on_zeros[names.CONTINUOUS].tolist()

    expected = [first_draw(1), first_draw(2)]
    assert expected[0] != expected[1]
    set_seed, both_seeded = onnxruntime.set_seed, threading.Barrier(2)

    def set_seed_and_let_the_other_in(seed):
        set_seed(seed)
        with contextlib.suppress(threading.BrokenBarrierError):
            both_seeded.wait(0.3)

    monkeypatch.setattr(onnxruntime, "set_seed", set_seed_and_let_the_other_in)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(first_draw, (1, 2))) == expected
