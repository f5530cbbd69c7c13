"""Random variations of a subject: what is in view, how they breathe, and how the scanner shows it."""

from __future__ import annotations

from typing import Literal

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from motionmodel.imaging import Grid
from motionmodel.networks.inputs import TensorImage, upright_plane, working_box
from motionmodel.training.subjects import CachedSubject

Variety = Literal["population", "patient", "none"]
"""How far samples differ from their subject: as other people would, as the subject would on another day, or not."""

_PERIOD_S = (2.8, 6.0)
_FIELD_PIXELS = 36
_SETUP_MM = 0.7
_WAVES = 6
_LEVER_MM = 100.0
_SMALLEST_VIEW_MM = np.array([80.0, 170.0, 170.0])


def random_box(subject: CachedSubject, size: tuple[int, ...], rng: Generator) -> tuple[Grid, np.ndarray]:
    """The whole body or a slab of it, slightly turned, and a point inside where organs move."""
    focus, bounds = subject.moving[rng.integers(len(subject.moving))], subject.bounds
    whole = bounds[1] - bounds[0]
    cut = rng.random(3) < ((0.75, 0.15, 0.85) if rng.random() < 0.6 else (0.0, 0.1, 0.3))
    least = np.minimum(_SMALLEST_VIEW_MM, whole)
    extent = np.where(cut, least + (whole - least) * rng.random(3) ** (2.5, 1, 1), whole)
    centre = np.clip(focus + rng.normal(0, 0.12, 3) * extent, bounds[0] + extent / 2 - 1e-3, bounds[1] - extent / 2)
    bounds = centre + np.outer((-0.5, 0.5), extent) + rng.normal(0, 0.012, (2, 3)) * extent
    return working_box(bounds, size, focus, Rotation.from_rotvec(rng.normal(0, 0.04, 3)).as_matrix()), focus


def random_plane(box: Grid, through: np.ndarray, pixels: int, pixel_mm: float, rng: Generator) -> Grid:
    """A sagittal, coronal or oblique slice near ``through``. This is also the ultrasound paper's slice shift."""
    turn = rng.choice((0.0, np.pi / 2, rng.uniform(0, np.pi)), p=(0.5, 0.35, 0.15)) + rng.normal(0, 0.08)
    tilt = rng.normal(0, 0.08) if rng.random() < 0.85 else rng.uniform(-0.6, 0.6)
    normal = box.direction @ (np.cos(turn) * np.cos(tilt), np.sin(turn) * np.cos(tilt), np.sin(tilt))
    centre = box.centre + rng.normal(0, 12, 3)
    return upright_plane(normal, centre + normal * ((through - centre) @ normal), pixels, pixel_mm)


def random_view(pixels: int, rng: Generator) -> Tensor:
    """(1, h, w): 1 in the part of a slice that the cine covers."""
    view = torch.zeros(1, pixels, pixels)
    top, bottom, left, right = (rng.random(4) * 0.25 * pixels * (rng.random() < 0.3)).astype(int)
    view[:, top : pixels - bottom, left : pixels - right] = 1
    return view


def _resized(vectors: Tensor, pixels: int) -> Tensor:
    planes = functional.interpolate(vectors.movedim(-1, 0)[None], (pixels, pixels), mode="bilinear", align_corners=True)
    return planes[0].movedim(0, -1)


class VariedBreathing:
    """A subject's motion from a random moment on, with a random size and direction.

    Phases of one breath repeat with a random period; a timed recording plays as it was. ``span_s`` holds the first
    and last time that will be asked for.
    """

    def __init__(
        self, subject: CachedSubject, rng: Generator, span_s: tuple[float, float], variety: Variety = "population"
    ) -> None:
        self._subject, self._fields = subject, torch.from_numpy(subject.fields)
        times = np.array(subject.times)
        self._period: float | None = None
        if subject.times_s is not None:
            self._clock = subject.times_s[times]
            first, last = self._clock[0] - span_s[0], self._clock[-1] - span_s[1]
            self._start = rng.uniform(min(first, last), max(first, last))
        else:
            self._period = period = rng.uniform(*_PERIOD_S)
            phase_s = period / len(self._fields)
            self._clock, self._start = phase_s * times, rng.uniform(0, period)
            if rng.random() < 0.45:  # Breaths dwell at exhale, which would leave too few deep samples.
                self._start = phase_s * subject.deepest + rng.normal(0, 0.12 * period)
            if subject.present:
                self._start = phase_s * rng.choice(subject.present)
        self._held = variety != "none" and rng.random() < 0.2  # A held breath looks like a cine of one frame.
        self._mixing = np.eye(3)
        if variety == "population":
            self._mixing[:2, 2] = rng.normal(0, (0.05, 0.1))
            self._mixing *= rng.uniform(0.35, 1.9) * (-0.6 if rng.random() < 0.06 else 1)
        elif variety == "patient":
            self._mixing *= rng.uniform(0.5, 1.6)
        self._offset = rng.normal(0, (0.3, 0.3, 0.7)) * (variety == "population")
        self._setup = rng.normal(0, _SETUP_MM, 3) if variety == "patient" else np.zeros(3)
        if prior := subject.prior:
            coefficients = prior.deviations * rng.standard_normal(len(prior.modes), np.float32)
            self._fields = self._fields.clone()
            self._fields[:, :3] += torch.tensordot(torch.from_numpy(coefficients), torch.from_numpy(prior.modes), 1)

    def _neighbours(self, time_s: float) -> tuple[int, int, float]:
        now, clock, times = self._start + (0 if self._held else time_s), self._clock, self._subject.times
        if self._period:
            now, clock = clock[0] + (now - clock[0]) % self._period, np.append(clock, clock[0] + self._period)
        place = float(np.interp(now, clock, np.arange(len(clock))))
        return times[int(place) % len(times)], times[(int(place) + 1) % len(times)], place % 1

    def _stored(self, points: Tensor, first: int, second: int, share: float) -> Tensor:
        assert self._subject.field_grid is not None
        grid, early, late = self._subject.field_grid, self._fields[first], self._fields[second]
        if share and points.numel() > early.numel() / 30:  # With many points, blending the fields first is quicker.
            return TensorImage(torch.lerp(early, late, share), grid).at(points)
        values = TensorImage(early, grid).at(points)
        return torch.lerp(values, TensorImage(late, grid).at(points), share) if share else values

    def field(self, points: Tensor, time_s: float) -> tuple[Tensor, Tensor]:
        """The backward displacement (..., 3) at ``points`` (..., 3), and their weight (1, ...)."""
        values = self._stored(points, *self._neighbours(time_s))
        return values[:3].movedim(0, -1) @ points.new_tensor(self._mixing.T) + points.new_tensor(self._setup), values[
            3:
        ]

    def deepest(self, points: Tensor) -> Tensor:
        """The displacement at ``points`` (n, 3) in the deepest breath."""
        values = self._stored(points, self._subject.deepest, self._subject.deepest, 0.0)
        return values[:3].T @ points.new_tensor(self._mixing.T)

    def frame(self, pixels: Tensor, time_s: float, through: np.ndarray) -> Tensor:
        """The image (1, j, i) at ``pixels`` (j, i, 3), averaged over a slice as thick as the vector ``through``."""
        field = _resized(self.field(_resized(pixels, _FIELD_PIXELS), time_s)[0], len(pixels))
        layers = pixels + pixels.new_tensor(np.outer((-0.29, 0.29), through))[:, None, None]  # Gauss's two points.
        return self.image(layers, time_s, field).mean(1)

    def image(self, points: Tensor, time_s: float, field: Tensor | None = None) -> Tensor:
        """The image (1, ...) at ``points``: the nearest real one, moved by what its own field lacks of ``field``."""
        if field is None:  # For a slice (j, i, 3). Fields are smooth, so every other pixel will do.
            field = _resized(self.field(_resized(points, len(points) // 2), time_s)[0], len(points))
        first, second, share = self._neighbours(time_s)
        nearest, imaged, number = first if share < 0.5 else second, self._subject.imaged, 0
        if nearest in imaged[1:]:
            number = imaged.index(nearest)
            field = field - self._stored(points, nearest, nearest, 0.0)[:3].movedim(0, -1)
        return self._subject.image(number).at(points + field + points.new_tensor(self._offset))


class ReshapedBreathing(VariedBreathing):
    """Breathing of another pattern: the organs also slant, turn and bend, in proportion to their descent.

    Real livers move forwards by a third of their descent or more, and may turn by several degrees in a
    breath. The body wall does not descend, so it keeps still and the organs slide along it.
    """

    def __init__(self, subject: CachedSubject, rng: Generator, span_s: tuple[float, float], about: np.ndarray) -> None:
        super().__init__(subject, rng, span_s)
        self._mixing[1, 1] *= rng.uniform(0.4, 2.0)
        size = rng.uniform(0.3, 1.5)
        turn = np.cross(rng.normal(0, 0.25 * size, 3), np.eye(3)) + rng.normal(0, 0.05 * size, (3, 3))
        self._slant = rng.normal((0, 0.04, 0), (0.08, 0.12, 0))
        self._turn, self._about = turn, about + rng.normal(0, 20, 3)
        self._waves, self._phases = rng.normal(0, 1 / 50, (3, _WAVES)), rng.uniform(0, 2 * np.pi, _WAVES)
        self._bends = rng.normal(0, 0.035 * size, (_WAVES, 3))

    def field(self, points: Tensor, time_s: float) -> tuple[Tensor, Tensor]:
        (field, weights), new = super().field(points, time_s), points.new_tensor
        turned = ((points - new(self._about)) / _LEVER_MM).tanh() @ new(self._turn)
        bent = (points @ new(self._waves) + new(self._phases)).sin() @ new(self._bends)
        return field + field[..., 2:] * (new(self._slant) + turned + bent), weights


def noise(like: Tensor, rng: Generator) -> Tensor:
    return torch.from_numpy(rng.standard_normal(like.shape, np.float32))


def rescanned(images: Tensor, rng: Generator, gamma: float = 1.0, other_contrast: bool = False) -> Tensor:
    """``images`` (n, [k,] j, i) with shading, noise and about ``gamma``; or in a wholly unlike contrast."""
    images = (images.clamp_min(0) + 1e-3) ** (gamma * rng.uniform(0.8, 1.25))
    if other_contrast:
        images = images * rng.choice((-1, 1)) + rng.uniform(0.1, 0.4) * (rng.uniform(3, 9) * images).sin()
    for axis in range(1, images.ndim):
        ramp = torch.linspace(-1, 1, images.shape[axis]).view(-1, *[1] * (images.ndim - axis - 1))
        images = images * (rng.normal(0, 0.15) * ramp + rng.normal(0, 0.15) * ramp * ramp).exp()
    return images + 0.04 * rng.random() ** 2 * noise(images, rng)


def random_gamma(rng: Generator) -> float:
    return float(np.exp(rng.uniform(-0.6, 0.6)))
