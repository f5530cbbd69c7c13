"""Tracking with an in-plane network. Registration finds the present, and the network says what follows it."""

from __future__ import annotations

from collections import deque

import numpy as np
import torch

from motionmodel.imaging import Frame, Grid
from motionmodel.imaging.sampling import sample
from motionmodel.methods.baselines.planes import InPlanePredictor
from motionmodel.methods.table import TrackingInputs
from motionmodel.motion.basis import lattice_axes
from motionmodel.networks.base import load_method
from motionmodel.networks.cine_inputs import SquareView, at_times
from motionmodel.networks.devices import network_device
from motionmodel.networks.in_plane import CineNetwork

_MOST_FRAMES = 256


class _Follower:
    def __init__(self, network: CineNetwork, plane: Grid, lattice: Grid) -> None:
        self._network, self._view = network, SquareView(plane, network.config.pixels)
        self._past_s, self.steps_s = np.split(network.config.offsets_s, [network.config.frames])
        self._seen: deque[tuple[float, np.ndarray]] = deque(maxlen=_MOST_FRAMES)
        self._lattice, self._axes = lattice, lattice_axes(lattice).astype(np.float32)
        self._points = lattice.points().reshape(-1, 3)

    def now(self, frame: Frame, registered: np.ndarray) -> np.ndarray:
        seen = self._seen
        if seen and frame.time_s == seen[-1][0]:
            seen.pop()
        elif seen and frame.time_s < seen[-1][0]:  # The source's clock has restarted.
            seen.clear()
        seen.append((frame.time_s, self._view(frame.image.data[0])))
        while len(seen) > 1 and seen[1][0] <= frame.time_s + self._past_s[0]:
            seen.popleft()
        self._nodes = registered.reshape(*self._lattice.shape, 2)
        return registered

    def later(self) -> np.ndarray:
        times, images = (np.array(part) for part in zip(*self._seen, strict=True))
        frames = torch.from_numpy(at_times(images, times, times[-1] + self._past_s))
        with torch.inference_mode():
            fields = self._network.predict(frames[None].to(self._network.device))[0].movedim(1, -1).cpu().numpy()
        square = self._view.grid
        cells = square.with_spacing(square.extent / fields.shape[1])
        shifts = np.array([sample(field[None], cells, self._points) for field in fields]) @ square.affine[:3, :2].T
        # A future point goes back to the present by the network's field, and from there by the registration.
        onward = sample(self._nodes, self._lattice, self._points + shifts)
        return (shifts @ self._axes).reshape(len(fields), -1) + onward.reshape(len(fields), -1)


def in_plane_estimator(request: TrackingInputs) -> InPlanePredictor:
    network = load_method(request.method, request.weights, network_device(request.device))
    assert isinstance(network, CineNetwork)
    return InPlanePredictor(request, lambda plane, lattice: _Follower(network, plane, lattice))
