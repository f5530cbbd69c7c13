"""A model from one volume, on how people usually breathe."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from motionmodel.imaging import Volume
from motionmodel.imaging.sampling import sample
from motionmodel.modelling.body_wall import BodyCavity, find_cavity
from motionmodel.modelling.modes import BasisGrid, build_model
from motionmodel.modelling.tuning import PRIOR_SCALES
from motionmodel.motion import PatientModel

# One usual breath, along L, P and S. The tracker finds each breath's depth, so only the proportions matter.
_ORGANS_MM = np.array([0.0, -5.0, -14.0])
_LUNG_BASE_MM = np.array([0.0, -2.0, -14.0])
_FRONT_WALL_MM = np.array([0.0, -3.0, 1.0])
_TURN_RADIANS = 0.07
_TURN_DEVIATION = 0.06

_LUNG_HEIGHT_MM = {"back": 220.0, "front": 110.0}
_BELLY_MM = {"as the dome": 60.0, "fading": 170.0}
_TURN_AXIS_FROM_MIDLINE_MM = 75.0
_SLIDE_WIDTH_MM = 1.5
_WALL_PLACEMENT_MM = 7.0
_UNEXPLAINED_IN_CHEST_MM = 3.0
"""In one usual breath. The two lungs, their lobes and the heart move less as one than the belly does."""


def _share_of_descent(above_mm: np.ndarray, forward: np.ndarray) -> np.ndarray:
    """How far tissue at ``above_mm`` over the dome follows the diaphragm. Lung follows it furthest at the back."""
    lung = 1 - above_mm / np.interp(forward, (0.2, 0.8), list(_LUNG_HEIGHT_MM.values()))
    belly = np.exp(-((np.minimum(above_mm + _BELLY_MM["as the dome"], 0) / _BELLY_MM["fading"]) ** 2))
    return np.clip(lung, 0, 1) * belly


def _turn(cavity: BodyCavity, points: np.ndarray) -> np.ndarray:
    """The displacement per radian as each half of the belly turns: forward at its flank, and inward at the front."""
    if cavity.midline_mm is None:
        return np.zeros_like(points)
    from_midline = points[..., 0] - cavity.midline_mm
    side = np.tanh(from_midline / 30)
    behind = points[..., 1] - np.average(cavity.grid.points()[..., 1], weights=expit(cavity.inside_mm / 2) + 1e-9)
    inward = _TURN_AXIS_FROM_MIDLINE_MM - np.abs(from_midline)
    return np.stack([side * behind, np.abs(side) * inward, np.zeros_like(side)], axis=-1)


def _usual_breath(cavity: BodyCavity, points: np.ndarray) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
    """The forward displacement at ``points``, and the local and global modes of ``build_model``."""
    inside_mm, forward = (sample(part, cavity.grid, points)[..., None] for part in (cavity.inside_mm, cavity.forward))
    above_mm = points[..., 2:] - cavity.dome_mm
    descent = _share_of_descent(above_mm, forward)
    wall = forward**2 * _FRONT_WALL_MM
    belly = expit(-above_mm / 20)
    turn = descent * belly * _turn(cavity, points)
    organs = descent * (belly * _ORGANS_MM + (1 - belly) * _LUNG_BASE_MM) + _TURN_RADIANS * turn
    organs += (above_mm > 0) * (1 - descent) * wall
    inside = expit(inside_mm / _SLIDE_WIDTH_MM)
    misplaced_wall = 0.35 * np.exp(-0.5 * (inside_mm / _WALL_PLACEMENT_MM) ** 2) * (organs - wall)
    uneven_lung = inside * (1 - belly) * descent * (1 - descent) * _LUNG_BASE_MM
    return wall + inside * (organs - wall), [misplaced_wall, uneven_lung], [_TURN_DEVIATION * inside * turn]


def _chest(cavity: BodyCavity, points: np.ndarray) -> np.ndarray:
    """1 from just below the dome upwards and just beyond the ribs inwards, and 0 elsewhere."""
    inside_mm = sample(cavity.inside_mm, cavity.grid, points)
    return expit((points[..., 2] - cavity.dome_mm + 20) / 10) * expit((inside_mm + 10) / 4)


def generic_model(reference: Volume) -> PatientModel:
    """Organs descend, move forward and turn a little inside a nearly still body wall, most at the diaphragm."""
    basis_grid = BasisGrid.of(reference)
    points = basis_grid.grid.points()
    local_modes: list[np.ndarray]
    global_modes: list[np.ndarray]
    if reference.source.modality == "US":  # A probe sees organs only: the edge of its cone is not skin.
        breath, local_modes, global_modes = np.broadcast_to(_ORGANS_MM, points.shape), [], []
        chest = np.zeros(basis_grid.grid.shape)
    else:
        cavity = find_cavity(reference)
        (breath, local_modes, global_modes), chest = _usual_breath(cavity, points), _chest(cavity, points)
    model = build_model(
        reference,
        basis_grid,
        breath.astype(np.float32),
        "volume",
        PRIOR_SCALES["volume"],
        local_modes=local_modes,
        global_modes=global_modes,
    )
    model.unexplained[..., 1] += (_UNEXPLAINED_IN_CHEST_MM * chest) ** 2
    return replace(model, phases=np.zeros((1, model.basis.size), np.float32))
