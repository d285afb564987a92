"""Adam over one flat vector of parameters, because a small network's step costs more in calls than in arithmetic."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakTensorKeyDictionary

BETAS = (0.9, 0.999)
EPSILON = 1e-8


# This maps each optimised parameter to the ids of all its optimiser's parameters, and to their flat vector.
_HELD = WeakTensorKeyDictionary()


def _as_one_vector(parameters: list[nn.Parameter]) -> Tensor:
    """Return one flat tensor that holds all parameters. Optimisers with the same parameters share it."""
    ids = tuple(map(id, parameters))
    held = [_HELD[parameter] for parameter in parameters if parameter in _HELD]
    if any(others != ids for others, _ in held):
        raise ValueError(
            "Two optimisers share some of their parameters, and the first would stop moving those. Give each parameter "
            "to one optimiser, or give both the same modules in the same order."
        )
    flat = held[0][1] if held else torch.cat([parameter.detach().reshape(-1) for parameter in parameters])
    _HELD.update(dict.fromkeys(parameters, (ids, flat)))
    return flat


def _fused_step(
    flat: Tensor, gradient: Tensor, moments: tuple[Tensor, Tensor], steps: Tensor, rate: float | Tensor, skips: Tensor
) -> None:
    torch._fused_adam_(
        [flat],
        [gradient],
        [moments[0]],
        [moments[1]],
        [],
        [steps],
        lr=rate,
        beta1=BETAS[0],
        beta2=BETAS[1],
        weight_decay=0.0,
        eps=EPSILON,
        amsgrad=False,
        maximize=False,
        found_inf=skips,
    )


def _plain_step(
    flat: Tensor, gradient: Tensor, moments: tuple[Tensor, Tensor], steps: Tensor, rate: float | Tensor, skips: Tensor
) -> None:
    """Take the fused step with public operations. It skips by a weight of 0, so it never waits for its device."""
    (first, second), weight = moments, 1 - skips
    gradient = gradient.masked_fill(skips > 0, 0.0)
    first.lerp_(gradient, weight * (1 - BETAS[0]))
    second.lerp_(gradient * gradient, weight * (1 - BETAS[1]))
    first_correction, second_correction = (-(steps.clamp(min=1) * math.log(beta)).expm1() for beta in BETAS)
    spread = (second / second_correction).sqrt_().add_(EPSILON)
    flat.addcdiv_(first * (weight * rate / first_correction), spread, value=-1)


def _has_fused_step(device: torch.device) -> bool:
    """Try torch's fused kernel. The CPU has none before torch 2.4, and that of Apple's GPUs long failed to skip."""
    flat, gradient, first, second = (torch.ones(1, device=device) for _ in range(4))
    one = torch.ones((), device=device)
    try:
        _fused_step(flat, gradient, (first, second), steps=one, rate=one, skips=one)
        return flat.item() == 1
    except Exception:  # The kernel is private, so it may also have gone or take other arguments.
        return False


class Adam(nn.Module):
    """Implements Adam (Kingma and Ba 2015), with the gradient's norm clipped.

    It is a module, so that its state is saved with its agent's. The parameters become views of `flat`, so they must be
    on their device already.
    """

    first_moment: Tensor
    second_moment: Tensor

    def __init__(self, parameters: Iterable[nn.Parameter], max_grad_norm: float) -> None:
        super().__init__()
        self._trained = list(dict.fromkeys(parameters))  # Two modules may share a layer.
        self._max_norm = max_grad_norm
        self.flat = _as_one_vector(self._trained)
        for parameter, part in zip(self._trained, self._parts(self.flat), strict=True):
            parameter.data = part
        self._gradient = torch.zeros_like(self.flat)
        self.register_buffer("first_moment", torch.zeros_like(self.flat))
        self.register_buffer("second_moment", torch.zeros_like(self.flat))
        # The counts are tensors, so that a step never waits for its device, and floats, as the fused kernel needs.
        self.steps, self._skipped = self.flat.new_zeros(()), self.flat.new_zeros(())
        self.announced = 0
        self._is_fused = _has_fused_step(self.flat.device)

    @property
    def skipped(self) -> int:
        """The number of steps that were skipped because their gradient was not finite."""
        return int(self._skipped)

    def announce_step(self) -> int:
        """Count one more step and return its number, from 1. Unlike reading `steps`, this never waits for a GPU."""
        self.announced += 1
        return self.announced

    def _parts(self, flat: Tensor) -> list[Tensor]:
        parts = flat.split([parameter.numel() for parameter in self._trained])
        return [part.view_as(parameter) for part, parameter in zip(parts, self._trained, strict=True)]

    def gradients(self) -> dict[nn.Parameter, Tensor]:
        """Return each parameter's gradient in the last step, before clipping."""
        return dict(zip(self._trained, self._parts(self._gradient), strict=True))

    def step(self, loss: Tensor, rate: float | Tensor) -> None:
        """Take one gradient step on the loss. A gradient that is not finite is skipped and counted."""
        parts = torch.autograd.grad(loss, self._trained, allow_unused=True, materialize_grads=True)
        with torch.no_grad():  # Before torch 2.10, the zeros for an unused parameter require a gradient themselves.
            torch.cat([part.reshape(-1) for part in parts], out=self._gradient)
        norm = self._gradient.dot(self._gradient).sqrt()
        is_broken = (norm < math.inf).logical_not().float()
        self._skipped.add_(is_broken)
        self._descend(self._gradient * (self._max_norm / norm).clamp(max=1), rate, is_broken)

    def _descend(self, gradient: Tensor, rate: float | Tensor, is_broken: Tensor) -> None:
        self.steps.add_(1 - is_broken)
        step = _fused_step if self._is_fused else _plain_step
        step(self.flat, gradient, (self.first_moment, self.second_moment), self.steps, rate, is_broken)

    def get_extra_state(self) -> Tensor:
        """Return the numbers of steps taken and skipped, for a checkpoint."""
        return torch.tensor([int(self.steps), self.skipped], device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        """Restore the numbers of steps taken and skipped from a checkpoint."""
        steps, skipped = state.tolist()
        self.steps.fill_(steps)
        self._skipped.fill_(skipped)
        self.announced = steps + skipped


def optimizers_in(*modules: nn.Module) -> list[Adam]:
    """Return every Adam optimiser inside these modules."""
    return [each for module in modules for each in module.modules() if isinstance(each, Adam)]


class SharedAdam(Adam):
    """Applies its gradients to an optimiser in shared memory, without a lock, and then copies that one's weights."""

    LONGEST_STEP = 3.0

    def __init__(self, parameters: Iterable[nn.Parameter], max_grad_norm: float, shared: Adam) -> None:
        super().__init__(parameters, max_grad_norm)
        self.shared = shared
        self.flat.copy_(shared.flat)

    def _descend(self, gradient: Tensor, rate: float | Tensor, is_broken: Tensor) -> None:
        if is_broken:
            return
        shared = self.shared
        gradient = gradient.cpu()
        shared._gradient.copy_(gradient)
        steps = int(shared.steps.add_(1))
        shared.first_moment.lerp_(gradient, 1 - BETAS[0])
        shared.second_moment.mul_(BETAS[1]).addcmul_(gradient, gradient, value=1 - BETAS[1])
        correction = math.sqrt(1 - BETAS[1] ** steps)
        spread = shared.second_moment.sqrt().add_(EPSILON * correction)
        step = (shared.first_moment / spread).mul_(correction / (1 - BETAS[0] ** steps))
        # Another worker may be between its two moments, which would make a step far longer than Adam's ever are.
        self.flat.copy_(shared.flat.sub_(step.clamp_(-self.LONGEST_STEP, self.LONGEST_STEP), alpha=float(rate)))
