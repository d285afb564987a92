"""Adam gives the same steps with torch's fused kernel, without it, and with one that never skips."""

import math

import pytest
import torch
from torch import nn

from unity_bridge.networks.optimizer import Adam


@pytest.fixture(params=["as installed", "missing", "never skips"], autouse=True)
def _kernel(request, monkeypatch):
    def missing(*arguments, **keywords):
        raise NotImplementedError("Could not run 'aten::_fused_adam_' with arguments from the 'CPU' backend.")

    def never_skips(parameters, gradients, *arguments, lr, **keywords):
        parameters[0].sub_(lr * gradients[0])

    if replacement := {"missing": missing, "never skips": never_skips}.get(request.param):
        monkeypatch.setattr(torch, "_fused_adam_", replacement)


@pytest.mark.parametrize("rate", [0.01, torch.tensor(0.01)], ids=["float", "tensor"])
def test_it_steps_as_torchs_adam_and_skips_what_is_not_finite(rate):
    ours, theirs = nn.Linear(3, 2), nn.Linear(3, 2)
    theirs.load_state_dict(ours.state_dict())
    optimizer, reference = Adam(ours.parameters(), math.inf), torch.optim.Adam(theirs.parameters(), lr=0.01)
    for factor in (math.nan, 1, 1, math.inf, *[1] * 20):
        x = torch.randn(8, 3)
        optimizer.step(factor * ours(x).square().mean(), rate)
        if factor == 1:
            reference.zero_grad()
            theirs(x).square().mean().backward()
            reference.step()
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=1e-6)
    assert (int(optimizer.steps), optimizer.skipped) == (22, 2)


def test_a_parameter_that_the_loss_does_not_use_stays():
    used, unused = nn.Parameter(torch.ones(2)), nn.Parameter(torch.ones(2))
    Adam([used, unused], 1.0).step(used.sum(), 0.1)
    assert (used.tolist(), unused.tolist()) == (pytest.approx([0.9, 0.9]), [1, 1])
