"""Known motion. Maps run from the room to the exhale, as imaging needs; the truth is found by inverting them."""

from dataclasses import dataclass

import numpy as np

from Testing.testbed.anatomy import Image

_ITERATIONS = 40
_HYSTERESIS_S = 0.25


def norm(vectors):
    return np.sqrt(np.einsum("...c,...c", vectors, vectors))


def irregular_depths(rng, times_s):
    """Breaths of varying length and depth from any phase: 0 is the planning exhale, and 1 its inhale."""
    count = int(times_s[-1] / 2) + 4
    starts = np.cumsum(rng.uniform(3.0, 4.6, count)) - rng.uniform(6, 9)
    cycle = np.interp(times_s, starts, np.arange(count))
    peaks, rests = rng.uniform(0.65, 1.25, count), rng.uniform(-0.05, 0.1, count)
    rise = np.abs(np.sin(np.pi * cycle)) ** rng.uniform(2, 4)
    return rise * peaks[cycle.astype(int)] + (1 - rise) * np.interp(cycle, np.arange(count), rests)


def hysteresis(rate_per_s):
    """The weight of the pattern that parts the way in from the way out."""
    return _HYSTERESIS_S * rate_per_s


@dataclass(frozen=True, eq=False)
class Waves:
    """A smooth random vector field, whose components have a root mean square of 1."""

    frequencies: np.ndarray
    phases: np.ndarray
    vectors: np.ndarray

    @classmethod
    def draw(cls, rng, wavelength_mm, count=5):
        directions, vectors = rng.normal(size=(2, count, 3))
        frequencies = directions * (2 * np.pi / wavelength_mm / rng.uniform(1, 2, count) / norm(directions))[:, None]
        vectors *= np.sqrt(2 / (vectors**2).sum(axis=0))
        return cls(*(np.float32(values) for values in (frequencies.T, rng.uniform(0, 2 * np.pi, count), vectors)))

    def at(self, points):
        return np.sin(np.float32(points) @ self.frequencies + self.phases) @ self.vectors


@dataclass(frozen=True, eq=False)
class Breathing:
    """Organs slide towards the feet inside a wall that only swells. ``centre`` moves by about ``excursion_mm``."""

    cavity: Image
    centre: np.ndarray
    excursion_mm: float
    fading_mm: float
    waves: tuple[Waves, Waves]

    def patterns(self, points, today=()):
        """Displacements (patterns, ..., 3): a breath, its hysteresis, then one for each of ``today``'s waves."""
        away, inside = np.float32(points - self.centre), self.cavity.at(points)
        swell = np.stack([0.04 * np.tanh(away[..., 0] / 80), 0.12 * np.tanh(away[..., 1] / 80) - 0.16], axis=-1)
        descent = -1 + 0.6 * np.tanh(away[..., 2:] / self.fading_mm) - 0.15 * np.tanh(away[..., 1:2] / 80)
        breath = np.concatenate([swell, descent], axis=-1) + 0.05 * self.waves[0].at(points)
        loop = np.float32([0, 0.3, 0]) + 0.15 * self.waves[1].at(points)
        patterns = np.array([self.excursion_mm * breath, self.excursion_mm * loop, *(w.at(points) for w in today)])
        patterns[..., 2] *= inside
        return patterns


def _inverse(backward, points):
    places = points
    for _ in range(_ITERATIONS):
        miss = points - backward(places)
        places = places + miss
        if np.abs(miss).max() < 1e-3:
            break
    return places


@dataclass(frozen=True, eq=False)
class Motion:
    """Breathing, then the target's own motion, then a turn of the patient. Points are (frames, n, 3).

    Attributes:
        weights: (frames, patterns) of ``Breathing.patterns``.
        centres: (frames, 3) where the target is before the turn.
        shifts: (frames, 3) the part of that which is its own.
        strains: (frames, 3, 3) how it is stretched and sheared.
        bends: (frames, 3) the amplitude in mm of a ripple across it, along ``ripple`` (radians per mm).
        core_mm, fade_mm: Tissue follows the target fully within the first, and less over the second.
        alone: Whether all tissue stays behind instead.
        turn: 4×4, from the patient to the room.
    """

    breathing: Breathing
    today: tuple[Waves, ...]
    weights: np.ndarray
    centres: np.ndarray
    shifts: np.ndarray
    strains: np.ndarray
    bends: np.ndarray
    ripple: np.ndarray
    core_mm: float
    fade_mm: float
    alone: bool
    turn: np.ndarray

    def unturned(self, points):
        return (points - self.turn[:3, 3]) @ self.turn[:3, :3]

    def without_breath(self, points, frames=slice(None)):
        patterns = self.breathing.patterns(points, self.today)
        return points - np.einsum("fp,pfnc->fnc", self.weights[frames], patterns)

    def without_own(self, points, frames=slice(None)):
        away = points - self.centres[frames, None]
        share = np.cos(np.pi / 2 * np.clip((norm(away) - self.core_mm) / self.fade_mm, 0, 1)) ** 2
        bend = np.sin(away @ self.ripple)[..., None] * self.bends[frames, None]
        return points - share[..., None] * (self.shifts[frames, None] + away @ self.strains[frames] + bend)

    def to_exhale(self, points, frames=slice(None), *, of_target):
        points = self.unturned(points)
        return self.without_breath(self.without_own(points, frames) if of_target or not self.alone else points, frames)

    def to_room(self, points, *, of_target):
        """Where points (n, 3) of the exhale are in every frame."""
        places = _inverse(self.without_breath, np.tile(points, (len(self.weights), 1, 1)))
        if of_target or not self.alone:
            places = _inverse(self.without_own, places)
        return places @ self.turn[:3, :3].T + self.turn[:3, 3]
