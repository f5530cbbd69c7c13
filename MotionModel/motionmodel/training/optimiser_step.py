"""One step of gradient descent, in the precision that suits the device and shared among the processes."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from motionmodel.networks.base import Batch, Network
from motionmodel.networks.devices import precision_on
from motionmodel.training import processes

_LONGEST_GRADIENT = 5.0

Moments = dict[int, dict[str, Tensor]]
"""Adam's state, under the number of each parameter that learns."""


def _mixed_type(device: torch.device, precision: str) -> torch.dtype | None:
    if device.type == "cuda" and precision != "float32":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    return torch.bfloat16 if device.type == "cpu" and precision == "mixed" else None


class OptimiserStep:
    """Adam on the parameters of ``network`` that require gradients. It carries on from an earlier ``state()``."""

    def __init__(self, network: Network, precision: str, moments: Moments, scaling: dict[str, Any]) -> None:
        self._network, self._type = network, _mixed_type(network.device, precision)
        self._learning = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._adam = torch.optim.Adam(self._learning, betas=(0.9, 0.99), foreach=True)
        self._adam.load_state_dict(self._adam.state_dict() | {"state": moments})
        # torch 2.2 has the scaler only under its older name.
        self._scaler = getattr(torch.amp, "GradScaler", torch.cuda.amp.GradScaler)(enabled=self._type == torch.float16)
        if scaling:
            self._scaler.load_state_dict(scaling)

    def step(self, batch: Batch, stage: str, rate: float) -> float:
        """The loss before the step, over all processes. It is NaN if the step has spoilt the weights."""
        self._adam.param_groups[0]["lr"] = rate
        with precision_on(self._network.device, self._type):
            loss = self._network.losses(batch, stage)["loss"]
        self._adam.zero_grad()
        self._scaler.scale(loss).backward()
        loss = loss.detach().float()
        processes.average([loss, *(parameter.grad for parameter in self._learning if parameter.grad is not None)])
        self._scaler.unscale_(self._adam)
        length = torch.nn.utils.clip_grad_norm_(self._learning, _LONGEST_GRADIENT)
        self._scaler.step(self._adam)
        self._scaler.update()
        # In float16 the gradient overflows now and then, and the scaler skips that step.
        return float(loss) if self._scaler.is_enabled() or length.isfinite() else float("nan")

    def state(self) -> tuple[Moments, dict[str, Any]]:
        return self._adam.state_dict()["state"], self._scaler.state_dict()
