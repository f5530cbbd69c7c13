"""Whether a frame bears a correction out, and what the corrections have changed."""

import numpy as np

from motionmodel.imaging import Grid
from motionmodel.scene.tracked_cine import CORRECTED_MM, TrackedCine

_PATCH_MM, _PIXEL_MM = 18.0, 1.0
_CLEAR_MATCH = 0.5
_CLEARLY_WORSE = 0.15
"""Correlations. The patch is about as large as a vessel with its surroundings."""


def matches(study: TrackedCine, landmark: int, frame: int, position: np.ndarray) -> tuple[float, float]:
    """How well the frame matches what the landmark looks like, where it was tracked and at the LPS ``position``."""
    image, mark, tracked = study.cine.images[frame], study.marks[landmark], study.before or study.paths
    count = round(_PATCH_MM / _PIXEL_MM) + 1
    offsets = Grid.centred((count, count, 1), _PIXEL_MM, (0, 0, 0), image.grid.direction).points().reshape(-1, 3)
    if (drawn_in := study.frame_of(mark)) is not None and study.cine.images[drawn_in].grid.matches(image.grid):
        looks = study.cine.images[drawn_in].sample(mark.position + offsets)
    else:
        looks = study.model.reference.sample(study.carried.landmarks.points[landmark] + offsets)
    patches = [image.sample(place + offsets) for place in (tracked.positions[frame, landmark], position)]
    with np.errstate(invalid="ignore", divide="ignore"):
        there, here = np.nan_to_num(np.corrcoef([looks, *patches])[0, 1:])
    # The reference may have the opposite contrast.
    return float(abs(there)), float(here * np.sign(there))


def is_contradicted(there: float, here: float) -> bool:
    return there > _CLEAR_MATCH and here < there - _CLEARLY_WORSE


def effects(study: TrackedCine) -> list[tuple[str, float, float, float]]:
    """For each structure that has changed: its name, its range before and after, and the most that it moved, in mm."""
    if study.before is None:
        return []
    rows = []
    for target, name in enumerate(study.paths.labels):
        trusted = study.paths.target_ok[:, target]
        before, after = (paths.positions[trusted, target] for paths in (study.before, study.paths))
        if trusted.any() and (moved := float(np.linalg.norm(after - before, axis=1).max())) > CORRECTED_MM:
            ranges = (float(np.linalg.norm(np.ptp(path, axis=0))) for path in (before, after))
            rows.append((name, next(ranges), next(ranges), moved))
    return rows
