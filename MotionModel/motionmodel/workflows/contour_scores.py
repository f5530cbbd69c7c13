"""Tracking, scored against the contours that a SEG or an RTSTRUCT has on later frames."""

from pathlib import Path

import numpy as np

from motionmodel.imaging import Roi
from motionmodel.io.image_files import image_format
from motionmodel.io.overrides import NO_OVERRIDES, Overrides
from motionmodel.motion import Trajectories
from motionmodel.workflows.drawn_on import Annotations, followed_frames


def contour_scores(
    given: Annotations, cine: Path, now: Trajectories, overrides: Overrides = NO_OVERRIDES
) -> dict[str, dict[str, object]]:
    """For each region with contours that tracking never saw: their frames, and the centroid's error in each.

    ``now`` is at horizon 0. Errors are in mm, within the contour's plane.
    """
    if not given.roi or image_format(given.roi) != "dicom":
        return {}
    from motionmodel.io.contours import contours_by_frame

    contours = contours_by_frame(given.roi, cine, overrides)
    followed, errors = followed_frames(given, contours), dict[str, dict[int, float]]()
    for frame, rois in contours.items():
        for roi in rois:
            if frame != followed[roi.name] and roi.name in now.labels:
                errors.setdefault(roi.name, {})[frame] = _error(roi, now.positions[frame, now.labels.index(roi.name)])
    return {
        name: {
            "frames": list(own),
            "error_mm": list(own.values()),
            "mean_error_mm": round(sum(own.values()) / len(own), 2),
        }
        for name, own in errors.items()
    }


def _error(truth: Roi, position: np.ndarray) -> float:
    return round(float(np.linalg.norm(np.cross(position - truth.centroid, truth.mask.grid.normal))), 2)
