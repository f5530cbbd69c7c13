"""Which directions of a target's motion the images measured, and which a prior only assumes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging import Grid
from motionmodel.motion.model import PatientModel
from motionmodel.motion.result import TrackedMotion

AXIS_NAMES = ("L–R", "A–P", "S–I")

_SIDES = (("right", "left"), ("anterior", "posterior"), ("inferior", "superior"))
_IMAGE_SIDES = (("left in the image", "right in the image"), ("up in the image", "down in the image"), ("", ""))
_NEAR_PLANE_MM = 2.5
_IN_PLANE = np.cos(np.radians(10.0)) ** 2
_PLANES_APART = 1 - np.cos(np.radians(45.0)) - 1e-6
"""Two planes measure a third direction only if they cross at 45° or more."""


@dataclass(frozen=True, eq=False)
class Measured:
    """``projection`` (3, 3) keeps the measured part of a displacement. ``plane`` is a cine's slice of the target."""

    projection: np.ndarray = field(default_factory=lambda: np.eye(3), repr=False)
    plane: Grid | None = None
    axis_names: tuple[str, ...] = AXIS_NAMES

    @property
    def axes(self) -> np.ndarray:
        """Whether motion along each of L, P and S was measured."""
        return np.diag(self.projection) >= _IN_PLANE

    @property
    def directions(self) -> int:
        return round(np.trace(self.projection))

    def only(self, figures: np.ndarray) -> np.ndarray:
        """``figures`` (..., 3), with NaN along each axis that nothing measured."""
        return np.where(self.axes, figures, np.nan)

    def towards(self, shift: np.ndarray) -> str:
        """The side to which ``shift`` (3,) mostly points."""
        axis = np.abs(shift).argmax()
        return (_SIDES if self.axis_names == AXIS_NAMES else _IMAGE_SIDES)[axis][int(shift[axis] > 0)]

    @property
    def lack(self) -> str:
        """What was not measured and which imaging would supply it, or nothing."""
        if self.axes.all():
            return ""
        missing = " or ".join(name for name, seen in zip(self.axis_names, self.axes, strict=True) if not seen)
        return (
            f"Nothing measured the {missing} motion, so no figure is given for it. A second cine through the target "
            "at right angles to this one, a 4D image, or an exhale and an inhale volume would supply it."
        )


def require_phases(model: PatientModel) -> None:
    """Refuse a model that has seen no breathing."""
    if not model.has_measured_breath:
        raise InputError(
            f"{model.reference.source.name} is a model of one image, so all of its motion is assumed, and it gives "
            "no ITV, margin or dose.",
            "track a cine through the target with it, or fit a 4D image or an exhale and an inhale volume",
        )


def measured_at(model: PatientModel, planes: Sequence[Grid], name: str, points: np.ndarray) -> Measured:
    """What is known of the structure ``name``, which visits ``points`` (n, 3). ``planes`` are in the model's space."""
    cutting = [plane for plane in planes if plane.contains(points, _NEAR_PLANE_MM).any()]
    cutting.sort(key=lambda plane: abs((points.mean(axis=0) - plane.origin) @ plane.normal))
    if model.has_measured_breath:
        return Measured(plane=cutting[0] if cutting else None)
    if not cutting:
        raise InputError(
            f"No plane of the cine passes through {name!r}, so its motion is only assumed.",
            "acquire a cine through it, or fit the model to a 4D image or to an exhale and an inhale volume",
        )
    return Measured(
        _seen_by(cutting),
        cutting[0],
        AXIS_NAMES if model.reference.is_oriented else ("across", "down", "through-plane"),
    )


def to_reference_space(result: TrackedMotion) -> np.ndarray:
    """Undoes the set-up that the user gave. No couch corrects a shift that the tracker found, so that is motion.

    If the result does not record what was given, it undoes all of its first trusted frame's set-up.
    """
    given = result.provenance.setup
    return np.linalg.inv(result.states.setups[result.states.ok.argmax()] if given is None else given)


def measured_axes(result: TrackedMotion) -> np.ndarray:
    """Whether anything measured motion along each of L, P and S, anywhere."""
    return np.ones(3, bool) if result.model.has_measured_breath else Measured(_seen_by(result.planes)).axes


def _seen_by(planes: Sequence[Grid]) -> np.ndarray:
    normals = np.array([plane.normal for plane in planes])
    crossed = np.abs(normals @ normals[0]).min() <= 1 - _PLANES_APART
    return np.eye(3) if crossed else np.eye(3) - np.outer(normals[0], normals[0])


def measured_in(result: TrackedMotion, name: str, points: np.ndarray) -> Measured:
    """``measured_at`` for the planes of a result."""
    return measured_at(result.model, [p.transformed(to_reference_space(result)) for p in result.planes], name, points)
