"""A patient whose motion is known exactly, and the images that a scanner would take."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from motionmodel.errors import InputError
from motionmodel.imaging import BackwardField, ForwardField, Grid, Landmarks, Roi, Series, Volume, apply_affine
from motionmodel.imaging.grid import PLANE_AXES
from motionmodel.phantom.breaths import EXHALE, Breath, cycle
from motionmodel.phantom.motion import SlidingMotion
from motionmodel.progress import Progress, silent

CINE_NOISE = 0.025
"""The noise of a cine frame, as a share of the brightest tissue."""
VOLUME_NOISE = 0.01

_POINTS_AT_ONCE = 16_384
_THROUGH_SLICE_MM = 2.7


class Patient:
    """An image at exhale, ``reference``, that breathes by ``motion``.

    ``landmarks`` and ``tumour`` lie in the reference, and ``grid`` is where volumes are imaged by default.
    """

    def __init__(self, reference: Volume, motion: SlidingMotion, landmarks: Landmarks, tumour: Roi, grid: Grid) -> None:
        self.reference, self.motion = reference, motion
        self.landmarks, self.tumour, self.grid = landmarks, tumour, grid
        self.setup = np.eye(4)
        """The 4×4 LPS matrix from where the patient lay for the reference to where they lie now."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.landmarks)} landmarks, on {self.grid})"

    def with_setup(self, shift_mm: ArrayLike, rotation_degrees: ArrayLike = (0, 0, 0)) -> Self:
        """This patient on another day: turned about the tumour, by a rotation vector, and then shifted.

        Its images, ``move`` and fields include the set-up. Its reference, landmarks, tumour and planes do not.
        """
        if not np.isfinite(np.append(shift_mm, rotation_degrees)).all():
            raise InputError("A set-up shift and its rotation must each be three finite numbers.")
        today = copy.copy(self)
        turn = Rotation.from_rotvec(np.array(rotation_degrees, float), degrees=True).as_matrix()
        today.setup = np.eye(4)
        today.setup[:3] = np.column_stack([turn, self.tumour.centroid - turn @ self.tumour.centroid + shift_mm])
        return today

    def move(self, points: ArrayLike, breath: Breath) -> np.ndarray:
        """Where ``points`` (..., 3) of the reference are at ``breath``."""
        return apply_affine(self.setup, self.motion.from_reference(points, breath))

    def unmove(self, points: ArrayLike, breath: Breath) -> np.ndarray:
        """Where in the reference the tissue at ``points`` (..., 3) came from: the inverse of ``move``."""
        points = np.asarray(points)
        undo = np.linalg.inv(self.setup).astype(np.result_type(points, np.float32))
        flat = points.reshape(-1, 3)
        # Pieces that fit the processor's cache are several times faster.
        pieces = np.array_split(flat, len(flat) // _POINTS_AT_ONCE + 1)
        found = [self.motion.to_reference(apply_affine(undo, piece), breath) for piece in pieces]
        return np.concatenate(found).reshape(points.shape)

    def forward_field(self, breath: Breath, grid: Grid | None = None) -> ForwardField:
        grid = grid or self.grid
        return ForwardField(np.array([self.move(p, breath) - p for p in grid.points()], np.float32), grid)

    def backward_field(self, breath: Breath, grid: Grid | None = None) -> BackwardField:
        grid = grid or self.grid
        points = grid.points()
        return BackwardField(self.unmove(points, breath) - points, grid)

    def plane(
        self, name: str, spacing_mm: float = 2.0, thickness_mm: float = 6.0, through: ArrayLike | None = None
    ) -> Grid:
        """A ``sagittal``, ``coronal`` or ``axial`` slice across the body, through the tumour or another point."""
        if name not in PLANE_AXES:
            raise InputError(f"There is no plane called '{name}'.", f"choose from {', '.join(PLANE_AXES)}")
        axes = np.array(PLANE_AXES[name], float).T
        point = self.tumour.centroid if through is None else np.asarray(through)
        corners = self.grid.corners - np.outer((self.grid.corners - point) @ axes[:, 2], axes[:, 2])
        return Grid.around(corners, (spacing_mm, spacing_mm, thickness_mm), axes)

    def image(
        self, grid: Grid, breath: Breath = EXHALE, noise: float = CINE_NOISE, seed: int | Sequence[int] = 0
    ) -> Volume:
        """The image on any grid. A slice is averaged through its thickness. ``seed`` chooses the noise."""
        data = self._signal(grid, breath)
        if noise:
            rng = np.random.default_rng(seed)
            data += noise * self._noise_scale * rng.standard_normal(data.shape, np.float32)
            if self.reference.source.modality == "MR":
                data = np.hypot(data, noise * self._noise_scale * rng.standard_normal(data.shape, np.float32))
        return Volume(data, grid, self.reference.source)

    def volume(self, breath: Breath = EXHALE, grid: Grid | None = None, noise: float = VOLUME_NOISE) -> Volume:
        """A 3D image. Its noise differs from that of every other breath."""
        return self.image(grid or self.grid, breath, noise, abs(hash(breath)))

    def cine(
        self,
        times_s: ArrayLike,
        breaths: Sequence[Breath],
        grids: Grid | Sequence[Grid] | None = None,
        noise: float = CINE_NOISE,
        seed: int = 0,
        progress: Progress = silent,
    ) -> Series:
        """One frame for each time and breath, on each of ``grids`` in turn (by default the sagittal plane)."""
        grids = [grids] if isinstance(grids, Grid) else grids or [self.plane("sagittal")]
        times = np.asarray(times_s, float)
        images = []
        for index, (_, breath) in enumerate(zip(times, breaths, strict=True)):
            progress("Imaging the cine", index / len(times))
            images.append(self.image(grids[index % len(grids)], breath, noise, (seed, index)))
        return Series(images, times - times[0])

    def phases(
        self, count: int = 10, grid: Grid | None = None, noise: float = VOLUME_NOISE, progress: Progress = silent
    ) -> Series:
        """A 4D image of the breaths ``cycle(count)``: inhale is at 0%, and exhale at 50%."""
        images = []
        for index, breath in enumerate(cycle(count)):
            progress("Imaging the phases", index / count)
            images.append(self.volume(breath, grid, noise))
        return Series(images, phases_percent=100 * np.arange(count) / count)

    @cached_property
    def _noise_scale(self) -> float:
        return float(np.ptp(np.percentile(self.reference.data[::3, ::3, ::3], (10, 99))))

    def _signal(self, grid: Grid, breath: Breath) -> np.ndarray:
        reference_mm = 1 / np.linalg.norm(self.reference.grid.inverse[:3, :3] @ grid.direction[:, 2])
        layers = int(np.clip(np.round(grid.spacing[2] / max(_THROUGH_SLICE_MM, reference_mm)), 1, 7))
        offsets = np.outer((np.arange(layers) + 0.5) / layers - 0.5, grid.affine[:3, 2]).astype(np.float32)
        return np.array(
            [
                self.reference.sample(self.unmove(points + offsets[:, None, None], breath)).mean(axis=0)
                for points in grid.points()
            ]
        )
