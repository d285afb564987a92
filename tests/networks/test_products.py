"""A capture's large matrix products may go to oneDNN, and give what torch's own operators give."""

import pytest
import torch

from unity_bridge.networks.capture import products
from unity_bridge.networks.capture.capturer import Capturer
from unity_bridge.networks.capture.tape import Tape

AMD = {"avx512_f": True, "sse4a": True}
pytestmark = pytest.mark.skipif(not hasattr(torch.cpu, "get_capabilities"), reason="this torch keeps to MKL")
needs_onednn = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")


@pytest.fixture
def cpu_with(monkeypatch):
    def pretend(flags):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: flags)
        monkeypatch.setattr(products, "prefers_onednn", products.prefers_onednn.__wrapped__)

    return pretend


def moved_to_onednn(function):
    with Tape(2**24) as tape:
        function()
    return sum(products.with_faster_product(each) is not each for each in tape.operations)


@needs_onednn
@pytest.mark.parametrize(
    ("function", "moved"),
    [
        (lambda x, w: torch.addmm(w[0], x, w), 1),
        (lambda x, w: x @ w.T, 1),
        (lambda x, w: x.T @ x, 1),
        (lambda x, w: x[:, :200] @ w[:200], 1),
        (lambda x, w: x @ w[:, :200], 0),
        (lambda x, w: x[:32] @ w, 0),
        (lambda x, w: torch.addmm(x, x, w), 0),
        (lambda x, w: torch.addmm(w[:, 0], x, w), 0),
        (lambda x, w: torch.addmm(w[0], x, w, alpha=2), 0),
        (lambda x, w: x.double() @ w.double(), 0),
    ],
)
def test_a_played_product_equals_the_plain_one(function, moved, cpu_with):
    cpu_with(AMD)
    torch.manual_seed(0)
    x, w = torch.randn(129, 256), torch.randn(256, 256)
    assert moved_to_onednn(lambda: function(x, w)) == moved
    result, play = Capturer(torch.device("cpu")).capture(lambda: function(x, w))
    x.normal_()
    w.normal_()
    play()
    torch.testing.assert_close(result, function(x, w), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("flags", [{"avx512_f": True, "sse4a": False}, {"avx512_f": False, "sse4a": True}, {}])
def test_other_cpus_keep_torchs_own_products(flags, cpu_with):
    cpu_with(flags)
    assert moved_to_onednn(lambda: torch.ones(256, 256) @ torch.ones(256, 256)) == 0


def test_a_torch_without_the_private_operator_keeps_its_own_products(cpu_with, monkeypatch):
    cpu_with(AMD)
    monkeypatch.setattr(torch.ops, "mkldnn", object())
    assert moved_to_onednn(lambda: torch.ones(256, 256) @ torch.ones(256, 256)) == 0
