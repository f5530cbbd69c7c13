"""The 95% radius of the default method: what the model expects of itself, and what one plane cannot show."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from motionmodel.motion.local import LOST, MEASURED, variance

_LOST_MM2 = 10.0**2
"""A lost target may be anywhere within a breath."""


@dataclass(frozen=True)
class RadiusWeights:
    """Each term of a squared error is a weight times a square that ``ErrorSources`` holds.

    ``python -m Testing.benchmarks.fit_radii`` sets them.
    """

    own: float
    floor_mm2: float
    voxel: float
    inhaled: float
    beside: float
    turn: float
    moved_mm2: float
    turn_if_moved: float
    nearby: float
    measured: float
    match: float
    residual: float


WEIGHTS_FILE = Path(__file__).with_name("radius_weights.toml")
WEIGHTS = {name: RadiusWeights(**values) for name, values in tomllib.loads(WEIGHTS_FILE.read_text("utf-8")).items()}
"""``with_model`` and ``in_plane``."""


class ErrorSources(NamedTuple):
    """What a frame's errors come from. The first three are of the frame, and the others of each target.

    Attributes:
        voxel_mm: The longest side of the reference's voxels, or of a cine's pixels.
        inhaled_mm: How far the organs are from exhale, or from the reference if that is farther.
        moved: Whether the patient does not lie as in the model, and so may have turned.
        own: The model's own variance, in mm² as are the last four.
        distances_mm: From the nearest plane.
        nearby, residuals: The squares of the local residuals around a target, and of its own.
        matches: The variance of a measured target's match.
        unsure: The square of any further error that the match pointed to.
    """

    voxel_mm: float
    inhaled_mm: float
    moved: bool
    statuses: np.ndarray
    own: np.ndarray
    distances_mm: np.ndarray
    nearby: np.ndarray
    residuals: np.ndarray
    matches: np.ndarray
    unsure: np.ndarray


def blind_spots(weights: RadiusWeights, sources: ErrorSources) -> np.ndarray:
    """See ``motion.local.variance``."""
    inhaled = np.square(sources.inhaled_mm)
    floor = weights.floor_mm2 + weights.voxel * np.square(sources.voxel_mm) + weights.inhaled * inhaled
    floor = floor + weights.moved_mm2 * sources.moved
    terms = (
        weights.own,
        floor,
        weights.beside * inhaled,
        weights.turn + weights.turn_if_moved * sources.moved,
        weights.nearby,
    )
    return np.array([term + 0 * floor for term in terms], np.float32).T


def target_variances(weights: RadiusWeights, spots: np.ndarray, sources: ErrorSources) -> np.ndarray:
    """Each target's expected squared error in mm², given the frame's ``blind_spots``."""
    is_measured = sources.statuses == MEASURED
    inferred = variance(spots, sources.own, sources.distances_mm, sources.nearby * ~is_measured)
    measured = weights.measured * inferred + weights.match * sources.matches + weights.residual * sources.residuals
    return np.where(is_measured, measured, inferred) + sources.unsure + _LOST_MM2 * (sources.statuses == LOST)
