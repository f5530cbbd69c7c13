"""A one-to-one breathing motion in which the organs slide along the body wall.

Two steps lead from the reference to a breath. In the *slide*, everything inside the cavity moves along S and keeps
its angle and its share of the way to the wall, so the cavity maps onto itself and the motion jumps at its surface.
The *swell* is smooth: it lifts the front wall a little and pushes the organs forwards. Both are written from moved
to reference, which is what imaging needs; the other direction is their fixed point.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from motionmodel.errors import InputError
from motionmodel.phantom.breaths import DEPTH_LIMITS, Breath

ANGLES = np.linspace(-np.pi, np.pi, 181)
"""Directions in the axial plane, from L towards P, along which a ``SlidingCavity`` is measured."""

_STILL_AROUND_SPINE_MM = (25.0, 46.0)
_MOST_DESCENT_MM = 70.0
_TOLERANCE_MM = 1e-6
_MOST_STEPS = 200


def smoothstep(values: np.ndarray, start: float, end: float) -> np.ndarray:
    """0 at ``start``, 1 at ``end``, and level beyond both."""
    share = np.clip((values - start) * (1 / (end - start)), 0, 1)
    return share * share * (3 - 2 * share)


@dataclass(frozen=True, eq=False)
class SlidingCavity:
    """The inside of the body wall: ``radii[level, angle]`` in mm from the vertical line through ``centre`` (L, P).

    Levels are evenly spaced along S, and the end ones continue.
    """

    centre: tuple[float, float]
    levels: np.ndarray
    radii: np.ndarray

    def radius(self, angle: ArrayLike, level: ArrayLike) -> np.ndarray:
        rows, columns = self.radii.shape
        lowest, step = float(self.levels[0]), float(self.levels[1] - self.levels[0])
        across = np.clip((np.asarray(angle) + np.pi) * ((columns - 1) / (2 * np.pi)), 0, columns - 1.001)
        up = np.clip((np.asarray(level) - lowest) / step, 0, rows - 1.001)
        column, row = np.floor(across), np.floor(up)
        at, across, table = (row * columns + column).astype(np.intp), across - column, self.radii.ravel()
        below, above = (table[i] + across * (table[i + 1] - table[i]) for i in (at, at + columns))
        return below + (up - row) * (above - below)

    def contains(self, points: ArrayLike) -> np.ndarray:
        x, y, z = np.moveaxis(np.asarray(points) - (*self.centre, 0.0), -1, 0)
        return np.hypot(x, y) < self.radius(np.arctan2(y, x), z)


class SlidingMotion:
    """One patient's way of breathing. ``dome_mm`` and ``apex_mm`` are the S of the diaphragm's top and the lungs'."""

    def __init__(
        self, cavity: SlidingCavity, dome_mm: float, apex_mm: float, seed: int, amplitude_mm: float | None = None
    ) -> None:
        rng = np.random.default_rng([seed, 2])
        usual_amplitude = rng.uniform(13.0, 19.0)
        self.cavity, self.dome_mm, self.apex_mm = cavity, float(dome_mm), float(apex_mm)
        self.amplitude_mm = float(usual_amplitude if amplitude_mm is None else amplitude_mm)
        """How far the right dome descends in a normal breath."""
        front, left, back, right = cavity.radius(np.pi * np.array([-0.5, 0, 0.5, 1]), np.full(4, dome_mm)).tolist()
        self._half_width, self._front, self._back = (left + right) / 2, front, back
        self._backward_tilt, self._leftward_tilt = rng.uniform((0.12, -0.15), (0.35, 0.05)).tolist()
        self._forward, self._sideways, self._pelvis_mm = rng.uniform((0.15, -0.08, 320), (0.35, 0.08, 400)).tolist()
        self._belly, self._ribs, self._loop_mm = rng.uniform((0.12, 0.06, 0.9), (0.22, 0.14, 1.7)).tolist()

    def to_reference(self, points: ArrayLike, breath: Breath) -> np.ndarray:
        """Where the tissue at ``points`` (..., 3) lies at exhale. Single precision stays single."""
        x, y, z = self._local(points, breath)
        sideways, backwards = self._swell(x, y, z, breath)
        return self._world(*self._slide(x + sideways, y + backwards, z, breath, forwards=False))

    def from_reference(self, points: ArrayLike, breath: Breath) -> np.ndarray:
        """Where the tissue that lies at ``points`` (..., 3) at exhale has gone."""
        x, y, z = self._slide(*self._local(np.asarray(points, float), breath), breath, forwards=True)
        x, y = _fixed_point(np.stack([x, y]), lambda at: np.stack(self._swell(at[0], at[1], z, breath)))
        return self._world(x, y, z)

    def _local(self, points: ArrayLike, breath: Breath) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if not DEPTH_LIMITS[0] <= breath.depth <= DEPTH_LIMITS[1]:
            raise InputError(f"A breath's depth must be from {DEPTH_LIMITS[0]:g} to {DEPTH_LIMITS[1]:g}.")
        if not abs(self.amplitude_mm * breath.depth) <= _MOST_DESCENT_MM:
            raise InputError(f"The dome cannot move over {_MOST_DESCENT_MM:g} mm.", "lower the depth or the amplitude")
        x, y, z = np.moveaxis(np.asarray(points), -1, 0)
        return x - self.cavity.centre[0], y - self.cavity.centre[1], z + 0.0

    def _world(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        return np.stack([x + self.cavity.centre[0], y + self.cavity.centre[1], z], axis=-1)

    def _mobility(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """0 in the spine and behind it, and 1 well away from it."""
        ahead = np.maximum(0.62 * self._back - y, 0)
        return smoothstep(np.sqrt(x * x + ahead * ahead), *_STILL_AROUND_SPINE_MM)

    def _profile(self, z: np.ndarray) -> np.ndarray:
        """The share of the dome's motion at each level: lungs stretch, and the abdomen gives way down to the pelvis."""
        lung = smoothstep(z, self.apex_mm, self.dome_mm - 25)
        return lung * smoothstep(z, self.dome_mm - self._pelvis_mm, self.dome_mm - 40)

    def _slide(
        self, x: np.ndarray, y: np.ndarray, z: np.ndarray, breath: Breath, forwards: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        angle = np.arctan2(y, x)
        wall = self.cavity.radius(angle, z)
        inside = x * x + y * y < wall * wall
        # Carried to the dome's level, a position is the same before and after the slide, and so is its descent.
        to_dome = self.cavity.radius(angle, np.asarray(self.dome_mm, z.dtype)) / wall
        x_dome, y_dome = x * to_dome, y * to_dome
        left, back = x_dome / self._half_width + 0.4, y_dome / self._back + 0.1
        depth, chest = float(breath.depth), float(breath.chest)
        shape = 1 - 0.1 * chest + (self._backward_tilt + 0.15 * chest) * back + self._leftward_tilt * left
        under_heart = 0.3 * smoothstep((left - 0.55) ** 2 + (0.7 * back + 0.3) ** 2, 0.3, 0.0)
        descent = self.amplitude_mm * depth * (shape - under_heart)
        descent += self._loop_mm * float(breath.hysteresis) * (back + 0.5 * left)
        descent -= float(breath.drift_mm) * (1 - 0.2 * back - 0.2 * left)
        descent *= self._mobility(x_dome, y_dome) * inside
        level = _fixed_point(z, lambda at: descent * self._profile(at)) if forwards else z + descent * self._profile(z)
        scale = self.cavity.radius(angle, level) / wall
        return x * scale, y * scale, level

    def _swell(self, x: np.ndarray, y: np.ndarray, z: np.ndarray, breath: Breath) -> tuple[np.ndarray, np.ndarray]:
        """The L and P displacement that undoes the swell."""
        breath_mm, chest = self.amplitude_mm * float(breath.depth), float(breath.chest)
        loop_mm, drift_mm = self._loop_mm * float(breath.hysteresis), float(breath.drift_mm)
        across, thorax = x / self._half_width, smoothstep(z, self.dome_mm - 130, self.dome_mm - 10)
        belly, ribs = self._belly * (1 - 0.7 * chest), self._ribs * (1 + 0.9 * chest)
        wall = breath_mm * (belly + (ribs - belly) * thorax) * smoothstep(y, 0.3 * self._back, -self._front)
        # This ellipse ends in front of the spine.
        ahead = (y - (0.45 * self._back - self._front) / 2) / ((0.45 * self._back + self._front) / 2)
        ahead = ahead * (1 - 0.5 * smoothstep(np.abs(x), 20.0, 80.0) * (ahead > 0))
        organs = np.maximum(1 - ahead * ahead - 0.8 * across**2, 0) * self._profile(z)
        sideways = (0.4 * loop_mm - self._sideways * breath_mm) * organs - 0.25 * wall * np.clip(across, -1, 1)
        return sideways, wall + (self._forward * breath_mm + loop_mm - 0.2 * drift_mm) * organs


def _fixed_point(target: np.ndarray, displacement: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The x whose x + displacement(x) is ``target``."""
    found = target
    for _ in range(_MOST_STEPS):
        found, before = target - displacement(found), found
        if np.abs(found - before).max(initial=0.0) < _TOLERANCE_MM:
            return found
    raise InputError("This breath is too large for this body: tissue would fold.", "lower its depth or amplitude")
