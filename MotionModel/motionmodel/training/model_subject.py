"""A patient model as a subject to learn from. Its breaths are drawn from the model's prior."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from motionmodel.imaging import BackwardField
from motionmodel.motion import PatientModel
from motionmodel.phantom import cycle
from motionmodel.training.subjects import FIELD_SPACING_MM, CachedSubject, PriorModes, store_volumes

_PHASES = 6


def depth_range(model: PatientModel) -> tuple[float, float]:
    """The depths of the model's exhale and inhale. Either may be its reference."""
    depths = model.prior.depth(model.phases) if model.has_measured_breath else np.array([0.0, 1.0])
    return float(depths.min()), float(depths.max())


def model_subject(model: PatientModel, folder: Path, ultrasound: bool = False) -> CachedSubject:
    """Cache the reference and one usual breath. Each sample adds its own departure from that."""
    prior, grid = model.prior, model.basis.grid
    grid = grid.with_spacing(np.maximum(grid.spacing, FIELD_SPACING_MM))
    modes = model.basis.modes_at(grid.points())
    depths = np.interp([breath.depth for breath in cycle(_PHASES)], (0, 1), depth_range(model))
    fields = (BackwardField(modes @ prior.at(depth), grid) for depth in depths)
    reference = {int(np.abs(depths).argmin()): model.reference}
    subject = store_volumes(folder, reference, fields, _PHASES, ultrasound=ultrasound)
    deviations = np.array([prior.deviations(depth) for depth in depths], np.float32)
    return replace(subject, prior=PriorModes(np.ascontiguousarray(modes.transpose(4, 3, 0, 1, 2)), deviations))
