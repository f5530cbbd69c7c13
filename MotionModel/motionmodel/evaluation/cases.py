"""A subject's cines with their truth, whatever they came from."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from motionmodel.errors import InputError
from motionmodel.evaluation.summary import IN_3D, IN_PLANE
from motionmodel.imaging import Grid, Landmarks, Roi, Series, Volume
from motionmodel.imaging.body import body_mask, tissue_mask
from motionmodel.modelling.fitting import fit
from motionmodel.motion import PatientModel
from motionmodel.motion.breathing import main_axis

EVIDENCE = {"4d": "a 4D image", "pair": "an exhale and an inhale", "volume": "one volume"}
"""What a model can be made from, the best first."""

PHASES = ("exhale", "mid-inhale", "inhale", "mid-exhale")

_NEAR_PLANE_MM = 10.0
_TISSUE_POINTS = 2000
_MOST_VOXELS = 150_000


@dataclass(frozen=True)
class Slicing:
    """How a cine is taken: on ``planes`` in turn, or the subject's own, and ``shift_mm`` along their normal.

    A shift that is not ``reported`` is missing from the frames' geometry.
    """

    planes: tuple[str, ...] = ()
    shift_mm: float = 0.0
    reported: bool = True

    def imaged(self, plane: Grid) -> Grid:
        """Where ``plane`` really lies. A positive shift is towards the left, the back or the head."""
        towards = np.sign(plane.normal[np.abs(plane.normal).argmax()])
        return plane.cropped((0, 0, towards * self.shift_mm / plane.spacing[2]), plane.size)


class Planning:
    """The volumes taken before the cine, and the models that they give. Each is fitted when first asked for."""

    def __init__(
        self, exhale: Volume, others: Mapping[str, Callable[[], Series]], usual: str | None, device: str | None
    ) -> None:
        self.exhale, self._others, self._device = exhale, others, device
        self._usual = usual or next((kind for kind in EVIDENCE if kind in others), "volume")
        self._models: dict[str, PatientModel] = {}

    @cached_property
    def body(self) -> Volume:
        return body_mask(self.exhale)

    def model(self, evidence: str | None = None) -> PatientModel:
        evidence = evidence or self._usual
        if evidence != "volume" and evidence not in self._others:
            raise InputError(f"There is nothing from which to make a model of {EVIDENCE[evidence]}.")
        if evidence not in self._models:
            others = [] if evidence == "volume" else [self._others[evidence]()]
            self._models[evidence] = fit([Series([self.exhale]), *others], device=self._device)
        return self._models[evidence]


@dataclass(frozen=True, eq=False)
class Instant:
    """The truth in one frame, beyond its landmarks. ``places`` (n, 3) is where the case's ``tissue`` has gone."""

    image: Volume
    places: np.ndarray | None = None
    roi: Roi | None = None


@dataclass(frozen=True, eq=False)
class EvalCase:
    """One cine to track. With ``planning`` the task is 3D; without, it is in-plane, from the first frame.

    Attributes:
        landmarks, roi: On the reference.
        positions: (frames, landmarks, 3) the truth in the room, NaN where it is not known.
        truth: The ``Instant`` of a frame, given the tissue's points. Without it, only the frame itself is known.
    """

    cine: Series
    landmarks: Landmarks
    positions: np.ndarray
    planning: Planning | None = None
    setup: np.ndarray | None = None
    roi: Roi | None = None
    truth: Callable[[int, np.ndarray], Instant] | None = None
    _instants: dict[int, Instant] = field(default_factory=dict, init=False)

    @property
    def task(self) -> str:
        return IN_3D if self.planning else IN_PLANE

    @property
    def placement(self) -> np.ndarray:
        """The 4×4 matrix from the reference to the room."""
        return np.eye(4) if self.setup is None else self.setup

    @property
    def reference(self) -> Volume:
        return self.planning.exhale if self.planning else self.cine.images[0]

    @cached_property
    def times_s(self) -> np.ndarray:
        return np.array([frame.time_s for frame in self.cine.frames()])

    @cached_property
    def body(self) -> Volume:
        mask = self.planning.body if self.planning else tissue_mask(self.reference)
        return Volume(mask.data.astype(np.uint8), mask.grid)

    @cached_property
    def tissue(self) -> np.ndarray:
        """Points (n, 3) spread through the body in the reference."""
        return np.random.default_rng(0).permutation(Roi("", self.body).points())[:_TISSUE_POINTS]

    def instant(self, frame: int) -> Instant:
        if frame not in self._instants:
            self._instants[frame] = self.truth(frame, self.tissue) if self.truth else Instant(self.cine.images[frame])
        return self._instants[frame]

    def later(self, horizon_ms: float) -> tuple[np.ndarray, np.ndarray]:
        """For each frame, the true positions ``horizon_ms`` on, and the frame nearest to that time."""
        frames = np.arange(len(self.times_s))
        place = np.interp(self.times_s + horizon_ms / 1000 - 1e-9, self.times_s, frames, right=np.inf).round(2)
        ended = np.isinf(place)
        place[ended] = frames[-1]
        before, after = self.positions[np.floor(place).astype(int)], self.positions[np.ceil(place).astype(int)]
        positions = before + (place % 1)[:, None, None] * (after - before)
        positions[ended] = np.nan
        return positions, place.round().astype(int)

    @cached_property
    def phases(self) -> np.ndarray:
        """Each frame's name in ``PHASES``, from the true positions. Exhale and inhale are the outer quarters."""
        known = np.flatnonzero(np.isfinite(self.positions).all(axis=2).any(axis=1))
        if len(known) < 3:
            return np.full(len(self.cine), "inhale")
        shifts = np.nanmean(self.positions[known] - self.landmarks.points, axis=1)
        depths = np.interp(self.times_s, self.times_s[known], shifts @ main_axis(shifts))
        low, high = np.percentile(depths, (5, 95))
        ends = [depths <= low + (high - low) / 4, depths >= high - (high - low) / 4, np.gradient(depths) > 0]
        return np.select(ends, ["exhale", "inhale", "mid-inhale"], "mid-exhale")


class EvalSubject(Protocol):
    """``truth`` says where its true positions come from."""

    truth: str

    def cases(self, view: Slicing, task: str) -> Sequence[EvalCase]:
        """Raises InputError, saying why, if there is none."""


def onto(plane: Grid, points: np.ndarray) -> np.ndarray:
    """``points`` (..., 3) moved along the normal into ``plane``."""
    return points - ((points - plane.origin) @ plane.normal)[..., None] * plane.normal


def scoring_grid(grid: Grid) -> Grid:
    """Where a predicted volume is compared with the true one."""
    return grid.with_spacing(np.maximum(grid.spacing, np.cbrt(grid.extent.prod() / _MOST_VOXELS)))


def first_plane(cine: Series) -> Series:
    frames, times_s = cine.positions[0], np.array([frame.time_s for frame in cine.frames()])
    return replace(cine, images=[cine.images[n] for n in frames], times_s=times_s[frames])


def in_plane_case(cine: Series, labels: Sequence[str], positions: np.ndarray) -> EvalCase:
    """The cine's first plane alone, with those landmarks that start near it, as they are seen in it."""
    plane, positions = cine.grids[0], positions[cine.positions[0]]
    near = np.abs((positions[0] - plane.origin) @ plane.normal) <= _NEAR_PLANE_MM
    near &= plane.contains(onto(plane, positions[0]))
    if not near.any():
        raise InputError(f"No landmark is known to lie within {_NEAR_PLANE_MM:g} mm of the first frame.")
    seen = onto(plane, positions[:, near])
    return EvalCase(first_plane(cine), Landmarks(tuple(np.array(labels)[near].tolist()), seen[0]), seen)
