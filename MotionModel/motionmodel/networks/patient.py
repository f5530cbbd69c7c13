"""A trained network set up for one patient: from frames of any size and spacing to fields on its working box."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from motionmodel.device import gpu_memory
from motionmodel.errors import InputError, omit
from motionmodel.imaging import Grid, Volume, apply_affine
from motionmodel.matching.features import working_grid
from motionmodel.matching.slab import visible_part
from motionmodel.motion import PatientModel
from motionmodel.networks import inputs
from motionmodel.networks.base import Batch, Network
from motionmodel.networks.motion import MotionNetwork
from motionmodel.networks.ultrasound import Ultrasound
from motionmodel.tracking.rigid_breath import RigidBreath

_STEEPEST_DEGREES = 55.0
_PROBES_AT_ONCE_VOXELS = 400_000
_DEPTH_PER_STEP = 0.25


@dataclass(frozen=True, eq=False)
class NetworkView:
    """A cine's ``plane``, the ``upright`` slice in it that the network sees, and which of its pixels (1, h, w) show."""

    plane: Grid
    upright: Grid
    pixels: Tensor
    shown: Tensor
    inputs: Batch


class PatientNetwork:
    """All geometry is in the model's coordinates. The network sees the model's reference, and none of its motion.

    ``focus`` picks the part of a very long volume, unless the network was personalised on another.
    ``targets`` (n, 3) are the places that a refiner refines.
    """

    def __init__(
        self, network: MotionNetwork, model: PatientModel, focus: np.ndarray, targets: Sequence[np.ndarray] = ()
    ) -> None:
        self.network, self.model = network, model
        self._ultrasound = isinstance(network, Ultrasound)
        self.reference = inputs.TensorImage.of(model.reference, self._ultrasound)
        self.box = inputs.working_box(
            inputs.body_bounds(model.reference), network.config.grid, network.record.get("focus", focus)
        )
        points = inputs.points_of(self.box)
        self._constants = {
            "reference": self.reference.at(points),
            "spacing": points.new_tensor(self.box.spacing),
            "targets": inputs.box_coordinates(self.box, points.new_tensor(np.reshape(targets, (-1, 3)))),
        }
        self._anatomy: list[Tensor] | None = None

    def view(self, plane: Grid) -> NetworkView:
        if abs(plane.normal[2]) > np.sin(np.radians(_STEEPEST_DEGREES)):
            cause = "reads the breath from motion towards the feet, which an axial cine does not show."
            raise InputError(f"'{self.network.method}' {cause}", "give a sagittal or coronal cine", omit("method"))
        config, centre = self.network.config, visible_part(working_grid(plane, 4.0), self.box).centre
        upright = inputs.upright_plane(plane.normal, centre, config.pixels, config.pixel_mm)
        pixels = inputs.points_of(upright)[0]
        shown = torch.from_numpy(plane.contains(pixels) & self.model.reference.grid.contains(pixels))[None]
        known = inputs.slab_inputs if config.frame_skip else inputs.plane_inputs
        return NetworkView(plane, upright, pixels, shown, known(self.box, upright, self.reference))

    def frame(self, view: NetworkView, image: Volume) -> Tensor:
        """A frame on the view's plane, as the network takes it: (h, w)."""
        return inputs.TensorImage.of(image, self._ultrasound).at(view.pixels)[0]

    def sample_of(self, view: NetworkView, frames: Tensor, sigma: float = 0.0) -> Batch:
        """The network's input for ``frames`` (times, h, w). ``sigma`` scales a rigid start, where there is one."""
        return self._constants | view.inputs | {"valid": view.inputs["valid"] * view.shown, "frames": frames}

    def sigma(self, image: Volume) -> float:
        """The share of the rigid start that a frame asks for."""
        return 0.0

    def _finished(self, fields: Tensor, sigmas: Sequence[float]) -> Tensor:
        """The network's ``fields``, joined to the rigid start."""
        return fields

    def _batch(self, view: NetworkView, frames: Tensor, sigmas: Sequence[float]) -> tuple[Batch, list[Tensor]]:
        samples = [self.sample_of(view, own, sigma) for own, sigma in zip(frames, sigmas, strict=True)]
        batch = {name: torch.stack([sample[name] for sample in samples]).to(self.network.device) for name in samples[0]}
        if self._anatomy is None:
            self._anatomy = self.network.anatomy({name: tensor[:1] for name, tensor in batch.items()})
        return batch, self._anatomy

    @gpu_memory()
    @torch.inference_mode()
    def fields(self, view: NetworkView, frames: Tensor, sigmas: Sequence[float]) -> Tensor:
        """Backward fields (samples, horizons, 3, k, j, i) in mm, for ``frames`` (samples, times, h, w)."""
        size = max(1, _PROBES_AT_ONCE_VOXELS // (int(np.prod(self.box.size)) * self.network.config.horizons))
        parts = [
            self.network.predict(*self._batch(view, frames[n : n + size], sigmas[n : n + size])).float().cpu()
            for n in range(0, len(frames), size)
        ]
        return self._finished(torch.cat(parts), sigmas)

    @gpu_memory()
    @torch.inference_mode()
    def deviations(self, view: NetworkView, frames: Tensor, sigma: float, count: int) -> Tensor:
        """How ``count`` draws of the present field deviate from their mean, (draws, 3, k, j, i)."""
        draws = self.network.sample(*self._batch(view, frames[None], [sigma]), count).float().cpu()
        return draws - draws.mean(0)

    def probes(self, view: NetworkView, depths: np.ndarray, variety: float = 0.0) -> tuple[Tensor, list[float]]:
        """Made-up frames and their σ: the reference moved along the model's path to each of ``depths``.

        With ``variety`` 1, they deviate from it as the prior expects, and the earlier frames differ from the last.
        """
        prior, count, rng = self.model.prior, self.network.config.frames, np.random.default_rng(0)
        modes = self.model.basis.modes_at(view.pixels.numpy())
        frames = []
        for depth in depths:
            residuals = variety * prior.deviations(depth) * rng.standard_normal(modes.shape[-1])
            steps = depth + variety * _DEPTH_PER_STEP * rng.standard_normal() * np.arange(count)[::-1]
            fields = modes @ (np.array([prior.at(step) for step in steps]) + residuals).T
            frames.append(self.reference.at(view.pixels + view.pixels.new_tensor(fields).movedim(-1, 0))[0])
        sigmas = np.clip(depths + 0.15 * variety * rng.standard_normal(len(depths)), 0, 1)
        return torch.stack(frames), sigmas.tolist()


class RigidStart(PatientNetwork):
    """The ultrasound network's patient. It also uses the model's rigid motion from exhale to inhale."""

    def __init__(
        self, network: MotionNetwork, model: PatientModel, focus: np.ndarray, targets: Sequence[np.ndarray] = ()
    ) -> None:
        super().__init__(network, model, focus, targets)
        self._breath = RigidBreath(model)

    def _backward(self, sigma: float) -> np.ndarray:
        return np.linalg.inv(self._breath.matrix(sigma))

    def sigma(self, image: Volume) -> float:
        return self._breath.sigma(image)

    def sample_of(self, view: NetworkView, frames: Tensor, sigma: float = 0.0) -> Batch:
        moved = inputs.rigid_inputs(self.box, view.upright, self.reference, self._backward(sigma))
        valid = moved["valid"] * view.shown * (frames[-1] > inputs.IN_CONE / 2)
        return self._constants | moved | {"valid": valid, "frames": frames}

    def _finished(self, fields: Tensor, sigmas: Sequence[float]) -> Tensor:
        points = self.box.points()
        whole = [
            apply_affine(self._backward(sigma), points + left) - points
            for sigma, left in zip(sigmas, fields.movedim(2, -1).numpy(), strict=True)
        ]
        return fields.new_tensor(np.array(whole)).movedim(-1, 2)


def patient_network(
    network: Network, model: PatientModel, focus: np.ndarray, targets: Sequence[np.ndarray] = ()
) -> PatientNetwork:
    if not isinstance(network, MotionNetwork):
        raise InputError(f"'{network.method}' does not predict 3D motion from frames.", "give a CVAE's weights")
    return (RigidStart if isinstance(network, Ultrasound) else PatientNetwork)(network, model, focus, targets)
