"""Answers set against a run's truth."""

from dataclasses import dataclass, fields

import numpy as np

from motionmodel import InputError
from Testing.benchmarks.rows import Row
from Testing.testbed.imaging import pixel_centres
from Testing.testbed.motion import norm

NEAR_MM, FAR_MM = 10.0, 30.0
_GROSS_MM = 5.0


def mean(values):
    """NaN, which misses any target, if there are none."""
    return np.mean(values) if len(values) else np.nan


def percentile95(values):
    return np.percentile(values, 95) if len(values) else np.nan


def in_plane_error(run, positions):
    """(frames, targets) in mm."""
    return norm((positions - run.truth[:, : positions.shape[1]]) @ run.cine.grids[0].direction[:, :2])


def distance_from_plane(run):
    """(frames, targets) of the truth, in mm."""
    grid = run.cine.grids[0]
    return np.abs((run.truth - grid.origin) @ grid.normal)


@dataclass(frozen=True, eq=False)
class Scores:
    """One entry for each frame and target that has a truth. Indexing by a mask selects, and ``pooled`` joins.

    ``error`` is what the radius must cover: in 3D, or within the plane if the run says so. All lengths are in mm.
    """

    way: np.ndarray
    label: np.ndarray
    error: np.ndarray
    in_plane: np.ndarray
    distance: np.ndarray
    radius: np.ndarray
    allowance: np.ndarray
    trusted: np.ndarray
    status: np.ndarray

    @classmethod
    def of(cls, run, paths):
        in_plane, known = in_plane_error(run, paths.positions), np.isfinite(run.truth[..., 0])
        error = in_plane if run.in_plane else norm(paths.positions - run.truth)
        columns = (run.way, paths.labels, error, in_plane, distance_from_plane(run), paths.radii95_mm)
        columns += (run.allowance_mm, paths.target_ok, paths.status)
        return cls(*(np.broadcast_to(column, known.shape)[known] for column in columns))

    @classmethod
    def pooled(cls, parts):
        parts = list(parts)
        if not parts:
            return cls(*(np.empty(0, bool if f.name == "trusted" else float) for f in fields(cls)))
        return cls(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls)))

    def __getitem__(self, chosen):
        return Scores(*(getattr(self, f.name)[chosen] for f in fields(self)))

    @property
    def covered(self):
        """The truth's error is independent of the tracker's, so the allowance adds in quadrature."""
        return self.error <= np.hypot(self.radius, self.allowance)

    @property
    def measured(self):
        return self.status == "measured"


def tracked(run):
    """The result, or None if ``fit`` or ``track`` refuses."""
    try:
        return run.track()
    except InputError:
        return None


def trust_rows(name, scores):
    trusted = scores[scores.trusted]
    yield Row(f"{name}: rows trusted", 100 * mean(scores.trusted), "%", at_least=95)
    yield Row(f"{name}: trusted rows within `radius95_mm`", 100 * mean(trusted.covered), "%", at_least=92)
    if (far := trusted.distance > FAR_MM).any():
        yield Row(f"{name}: the same, over {FAR_MM:g} mm from the plane", 100 * mean(trusted.covered[far]), "%", 92)
    gross = 100 * np.sum(scores.measured & (scores.error > _GROSS_MM)) / max(scores.measured.sum(), 1)
    yield Row(f"{name}: `measured` rows over {_GROSS_MM:g} mm wrong, of {scores.measured.sum()}", gross, "%", None, 0.5)


def moved_masks(run, result, frames):
    """(frames, rows, columns) the section of the run's last region, as the product moves it."""
    pixels = pixel_centres(run.cine.grids[0])
    regions = (result.model.move_roi(result.state(int(frame)), run.rois[-1]) for frame in frames)
    return np.array([region.mask.sample(pixels, outside=0) >= 0.5 for region in regions])


def dice(masks, others):
    """(frames,)"""
    return 2 * (masks & others).sum(axis=(1, 2)) / np.maximum(masks.sum(axis=(1, 2)) + others.sum(axis=(1, 2)), 1)


def centres(masks, grid):
    """(frames, 3); NaN for an empty mask."""
    pixels = pixel_centres(grid)
    return np.array([pixels[mask].mean(axis=0) if mask.any() else np.full(3, np.nan) for mask in masks])
