"""A breath as one rigid motion, scaled by a frame's likeness to its ends (Mezheritsky et al. 2021, 2.2.1)."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from motionmodel.imaging import Grid, Volume
from motionmodel.matching.features import Level, working_grid
from motionmodel.matching.slab import visible_part
from motionmodel.modelling.modes import BasisGrid
from motionmodel.motion import PatientModel
from motionmodel.tracking.estimator import ByPlane

_PIXEL_MM = 4.0
_BLUR_MM = 5.0
_WINDOW_MM = 40.0


def best_rigid(points: np.ndarray, moved: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The 4×4 rigid matrix that takes ``points`` (n, 3) nearest to ``moved``."""
    start, end = (np.average(places, 0, weights) for places in (points, moved))
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.align_vectors(moved - end, points - start, weights)[0].as_matrix()
    matrix[:3, 3] = end - matrix[:3, :3] @ start
    return matrix


class _Extremes:
    """The exhale and the inhale as one plane would show them."""

    def __init__(self, model: PatientModel, ends: np.ndarray, plane: Grid) -> None:
        grid = working_grid(visible_part(plane, model.reference.grid), _PIXEL_MM)
        self._level = Level(plane, grid, _BLUR_MM, _WINDOW_MM)
        fields = [model.own_field(end) for end in ends]
        self._slices = [self._level(field.pull(model.reference, plane).data[0]) for field in fields]
        points = grid.points()[0]
        self._weights = np.linalg.norm(fields[1].at(points) - fields[0].at(points), axis=-1)
        for field in fields:
            self._weights *= model.reference.grid.contains(field.map(points), margin_mm=2.0)

    def sigma(self, pixels: np.ndarray) -> float:
        image = self._level(pixels)
        exhale, inhale = (float(np.vdot(self._weights, (image - own) ** 2)) for own in self._slices)
        return exhale / (exhale + inhale + 1e-12)


class RigidBreath:
    """The rigid motion of a model's organs from its shallowest volume (σ = 0) to its deepest (σ = 1).

    Attributes:
        ends: (2, size) the model's coefficients at those two.
        backward: (2, 4, 4) the rigid matrices from each of them to the reference.
    """

    def __init__(self, model: PatientModel) -> None:
        depths = model.prior.depth(model.phases)
        measured = np.ptp(depths) > 0
        self.ends = (
            model.phases[[depths.argmin(), depths.argmax()]]
            if measured
            else np.array([model.prior.at(0.0), model.prior.at(1.0)])
        )
        basis_grid = BasisGrid.of(model.reference)
        points = basis_grid.grid.points()[::2, ::2, ::2].reshape(-1, 3)
        sources = [model.own_field(end).map(points) for end in self.ends]
        # The paper's volumes held only liver. Here the still body wall must not hold the organs back.
        weights = basis_grid.weights[::2, ::2, ::2].ravel() * ((sources[1] - sources[0]) ** 2).sum(axis=1) ** 2 + 1e-9
        self.backward = np.array([best_rigid(points, source, weights) for source in sources])
        self._planes = ByPlane(lambda plane: _Extremes(model, self.ends, plane))

    def sigma(self, image: Volume) -> float:
        """Equation 1, for a slice in the model's coordinates. It cannot pass 1, so a deeper breath is under-read."""
        return self._planes[image.grid].sigma(image.data[0])

    def matrix(self, sigma: float) -> np.ndarray:
        """The 4×4 matrix from the reference to the breath at ``sigma``."""
        return np.linalg.inv(np.tensordot((1 - sigma, sigma), self.backward, 1))
