"""Held-out images with a truth, on which weights and the default method are run just as a user would run them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging import BackwardField, Grid, Landmarks, Series, Volume
from motionmodel.imaging.body import tissue_mask
from motionmodel.methods.cine import track
from motionmodel.modelling.fitting import model_from_fields
from motionmodel.motion import PatientModel, TrackedMotion
from motionmodel.networks.inputs import upright_plane
from motionmodel.training.comparison import LEAST_FRAMES
from motionmodel.training.model_subject import depth_range
from motionmodel.training.subjects import CachedSubject

_POINTS = 24
_POINT_SPACING_MM = 12.0
_MOST_FRAMES = 150
_MOST_FRAMES_IN_PLANE = 600
_FRAME_STEP_S = 0.45
_AHEAD_S = 0.35
_APART_S = 60.0
_DRAWN_FRAMES = 24
_DRAWN_NOISE = 0.02
_MODEL_PHASES = 8
_PIXEL_MM = 2.0


@dataclass(frozen=True, eq=False)
class Trial:
    """``truth`` (scored, points, 3) is where ``landmarks`` are, ``horizon_ms`` after each of the ``scored`` frames.

    Attributes:
        unmoved: Where no motion would leave them, in a shape that broadcasts to the truth's.
        in_plane: Whether only the error within the cine's plane counts.
        real: Whether the images are the patient's own.
    """

    cine: Series
    model: PatientModel | None
    landmarks: Landmarks
    scored: np.ndarray
    truth: np.ndarray
    unmoved: np.ndarray
    measured_against: str
    setup: np.ndarray | None = None
    horizon_ms: float = 0.0
    in_plane: bool = False
    real: bool = True

    @property
    def times_s(self) -> np.ndarray:
        return np.array([frame.time_s for frame in self.cine.frames()])[self.scored]

    @property
    def depths(self) -> np.ndarray:
        """How far towards the feet the landmarks are in each scored frame, in mm from anywhere."""
        return -self.truth[..., 2].mean(axis=1)

    def errors_of(self, positions: np.ndarray) -> np.ndarray:
        """The mean error in each scored frame."""
        misses = positions - self.truth
        return np.linalg.norm(np.cross(misses, self.cine.grids[0].normal) if self.in_plane else misses, axis=-1).mean(1)

    def errors(self, **method: Any) -> np.ndarray:
        """Those of a method, which is chosen as for ``track``."""
        result = track(self.cine, self.model, self.landmarks, (), [self.horizon_ms], setup=self.setup, **method)
        return self.errors_of(result.trajectories(self.horizon_ms).positions[self.scored])


def _labelled(points: np.ndarray) -> Landmarks:
    return Landmarks(tuple(map(str, range(len(points)))), points)


def _first_plane(cine: Series, first: int = 0, step_s: float = 0.0) -> Series:
    """Its frames from number ``first`` of the cine on, about ``step_s`` apart or as near as they come."""
    numbers = np.array([number for number in cine.positions[0] if number >= first], int)
    times_s = np.array([frame.time_s for frame in cine.frames()])[numbers]
    _require_frames(len(numbers), cine)
    stride = max(min(round(step_s / np.median(np.diff(times_s))), len(numbers) // (2 * LEAST_FRAMES)), 1)
    return Series([cine.images[number] for number in numbers[::stride]], times_s[::stride] - times_s[0])


def _moving_paths(registered: TrackedMotion) -> np.ndarray:
    """The paths (frames, points, 3) of the tissue that moves most in a cine's own registration."""
    first = registered.model.reference
    points = first.grid.with_spacing(_POINT_SPACING_MM).points().reshape(-1, 3)
    tissue = tissue_mask(first).sample(points) > 0.5
    paths = replace(registered, landmarks=_labelled(points[tissue | ~tissue.any()])).trajectories().positions
    sizes = paths.std(axis=0).sum(axis=1) * first.grid.contains(paths).all(axis=0)
    most = np.argsort(-sizes)[: max(len(sizes) // 3, 1)]
    return paths[:, most[:: -(-len(most) // _POINTS)]]


def _require_frames(count: int, cine: Series) -> None:
    if count < LEAST_FRAMES:
        cause = f"{cine.source.name} has {count} held-out frames that can be tracked, and judging needs {LEAST_FRAMES}."
        raise InputError(cause, "give a longer cine of the model's patient")


def cine_trial(cine: Series, model: PatientModel, setup: np.ndarray | None, first: int = 0) -> Trial:
    """The frames from ``first`` on. The truth is their registration to each other, which uses no model.

    That does not say where the tissue lies in the reference. The default method does, in the shallowest breaths.
    """
    later = _first_plane(cine, first, _FRAME_STEP_S)
    assert later.times_s is not None
    later = Series(later.images[:_MOST_FRAMES], later.times_s[:_MOST_FRAMES])
    default, registered = track(later, model, setup=setup), track(later)
    scored = np.flatnonzero(default.states.ok & registered.states.ok)
    _require_frames(len(scored), cine)
    truth = _moving_paths(registered)[scored]
    states = [default.state(number) for number in scored.tolist()]
    nearest = np.argsort([abs(model.prior.depth(state.coefficients[: model.basis.size])) for state in states])
    points = np.mean([default.model.field(states[n]).map(truth[n]) for n in nearest[: -(-len(scored) // 4)]], axis=0)
    inside, placed = model.reference.grid.contains(points), states[-1].setup
    _require_frames(len(scored) if inside.any() else 0, cine)
    unmoved = points[inside] @ placed[:3, :3].T + placed[:3, 3]
    against = "the cine's own registration, in its plane only"
    return Trial(later, model, _labelled(points[inside]), scored, truth[:, inside], unmoved, against, placed, 0.0, True)


def forecast_trial(cine: Series, later_share: float) -> Trial:
    """A forecast of the last part of a cine's first plane. Every method may learn its rhythm from what went before."""
    own = _first_plane(cine)
    assert own.times_s is not None
    held_out, times_s = round(later_share * len(own)), own.times_s[-_MOST_FRAMES_IN_PLANE:]
    own, interval_s = Series(own.images[-len(times_s) :], times_s - times_s[0]), float(np.median(np.diff(times_s)))
    registered, lead = track(own), max(round(_AHEAD_S / interval_s), 1)
    ok = registered.states.ok
    scored = np.flatnonzero(ok[:-lead] & ok[lead:])
    scored = scored[scored >= max(len(own) - held_out, len(own) // 3)]
    _require_frames(len(scored), cine)
    paths, horizon_ms = _moving_paths(registered), round(1000 * lead * interval_s)
    against = f"the registration of frames {horizon_ms} ms later, in the cine's plane"
    return Trial(own, None, _labelled(paths[0]), scored, paths[scored + lead], paths[scored], against, None, horizon_ms)


def _through_the_body(
    subject: CachedSubject, model: PatientModel, frames: Series, fields: Sequence[BackwardField], against: str
) -> Trial:
    points = subject.moving[:_POINTS]
    truth = np.array([field.unmap(points) for field in fields])
    return Trial(frames, model, _labelled(points), np.arange(len(frames)), truth, points, against)


def _sagittal(subject: CachedSubject) -> Grid:
    """Through the organs that move most. The median is taken nearer the right, since the middle holds the spine."""
    centre = subject.bounds.mean(axis=0)
    centre[0] = np.percentile(subject.moving[:, 0], 35)
    pixels = round(np.ptp(subject.bounds, axis=0)[1:].max() / _PIXEL_MM)
    return upright_plane(np.array([1.0, 0.0, 0.0]), centre, pixels, _PIXEL_MM)


def phase_trial(series: Series, earlier: CachedSubject, later: CachedSubject) -> Trial:
    """A slice of each volume that was left out. The default's model is made without those too."""
    assert earlier.field_grid is not None
    grid, exhale, plane = earlier.field_grid, earlier.imaged[0], _sagittal(earlier)

    def field(time: int) -> BackwardField:
        return BackwardField(np.ascontiguousarray(np.moveaxis(earlier.fields[time, :3], 0, -1)), grid)

    known = [time for time in earlier.times if time != exhale]
    known = sorted({earlier.deepest, *known[:: -(-len(known) // _MODEL_PHASES)]})
    model = model_from_fields(series.images[exhale], [field(time).inverse() for time in known])
    held_out = list(later.present or later.times)[:_MOST_FRAMES]
    times_s = _APART_S * np.arange(len(held_out)) if later.times_s is None else later.times_s[held_out]
    frames = Series([series.images[time].resampled(plane) for time in held_out], times_s - times_s[0])
    against = f"the registration of {'phases left out' if later.times_s is None else 'later breaths'}, in 3D"
    return _through_the_body(earlier, model, frames, [field(time) for time in held_out], against)


def drawn_trial(model: PatientModel, subject: CachedSubject) -> Trial:
    """New breaths drawn from the model's prior. They show what was learned, and nothing about the patient."""
    rng, prior, plane = np.random.default_rng(0), model.prior, _sagittal(subject)
    low, high = depth_range(model)
    depths = rng.permutation(np.linspace(low, low + 1.4 * (high - low), _DRAWN_FRAMES))
    draws = [prior.at(depth) + prior.deviations(depth) * rng.standard_normal(model.basis.rank) for depth in depths]
    fields = [model.own_field(coefficients) for coefficients in draws]
    clean = np.array([field.pull(model.reference, plane).data for field in fields], np.float32)
    noisy = clean + _DRAWN_NOISE * np.ptp(np.percentile(clean, (1, 99))) * rng.standard_normal(clean.shape, np.float32)
    frames = Series([Volume(data, plane) for data in noisy], _APART_S * np.arange(len(noisy)))
    return replace(
        _through_the_body(subject, model, frames, fields, "simulated breaths of the model, in 3D"), real=False
    )
