"""The phantom as the lessons use it: close-ups, true outlines and true traces."""

from __future__ import annotations

import copy
import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from motionmodel.imaging import Frame, Grid, Roi, Volume
from motionmodel.imaging.figures import GREEN, Outline, outline
from motionmodel.imaging.shapes import Shape
from motionmodel.modelling.fitting import model_from_fields
from motionmodel.modelling.modes import BasisGrid
from motionmodel.phantom import EXHALE, INHALE, ORGANS, Breath, Phantom, breathing
from motionmodel.tracking.model_estimator import ModelEstimator

MRI_WINDOW = (0.0, 850.0)
CT_WINDOW = (-1000.0, 350.0)
PERIOD_S = 4.0

_MODEL_BOX_MM = ((-120.0, -115.0, -135.0), (25.0, 115.0, 55.0))
_NODE_SPACING_MM = 5.5


@functools.cache
def liver_patient() -> Phantom:
    """With a liver tumour, on MRI."""
    return Phantom(0, "mri", amplitude_mm=16.0)


@functools.cache
def lung_patient() -> Phantom:
    """With a lung tumour, on CT."""
    return Phantom(0, "ct", tumour_site="lung", amplitude_mm=16.0)


def close_up(patient: Phantom, plane: str, size_mm: ArrayLike, pixel_mm: float, lower_mm: float = 8.0) -> Grid:
    """A thin slice through the tumour, ``size_mm`` wide and high, whose middle is ``lower_mm`` below it."""
    size = (*np.round(np.asarray(size_mm) / pixel_mm), 1)
    centre = patient.tumour.centroid - (0, 0, lower_mm)
    return Grid.centred(size, (pixel_mm, pixel_mm, 2.0), centre, patient.plane(plane).direction)


@functools.cache
def region(patient: Phantom, organ: str) -> Roi:
    """An organ at exhale."""
    tissues = patient.tissues
    return Roi(organ.capitalize(), Volume(np.isin(tissues.data, ORGANS[organ]).view(np.uint8), tissues.grid))


def section(shape: Shape, plane: Grid) -> Volume:
    """For an ``Outline`` of ``shape``, with the steps of its voxels smoothed."""
    return (shape.section(plane) or shape).distance.smoothed(1.5)


def true_tumour(patient: Phantom, plane: Grid, breath: Breath) -> Outline:
    return outline("True tumour", GREEN, patient.tumour, plane, patient.unmove(plane.points(), breath))


def tumour_shifts(patient: Phantom, breaths: Sequence[Breath]) -> np.ndarray:
    """How far the tumour's centre is from exhale in each breath, (breaths, 3)."""
    rest = patient.tumour.centroid
    return np.array([patient.move(rest, breath) for breath in breaths]) - rest


def free_breathing(
    times_s: np.ndarray, patient: Phantom, motion_mm: float, period_s: float = PERIOD_S, irregularity: float = 1.0
) -> list[Breath]:
    """At the depth of breath that lowers the tumour by about ``motion_mm``."""
    depth = float(motion_mm / -tumour_shifts(patient, [INHALE])[0, 2])
    return breathing(times_s, period_s=period_s, depth=depth, irregularity=irregularity)


def in_cycle(percent: float, depth: float = 1.0, chest: float = 0.0) -> Breath:
    """An instant of an even breath, which runs from inhale at 0% through exhale at 50%, as a 4D-CT's phases do."""
    half = np.pi * ((percent + 50) % 100) / 100
    return Breath(depth * float(np.sin(half) ** 3), 2.6 * float(np.sin(half) ** 2 * np.cos(half)), chest=chest)


class Scanner:
    """A sagittal cine through the liver tumour, and the tracker with a model of the upper abdomen.

    The model is built on the phantom's true exhale-to-inhale motion, as a flawless registration would give it.
    """

    def __init__(self) -> None:
        self.patient = patient = liver_patient()
        self.box = Grid.around(_MODEL_BOX_MM, 2.5)
        exhale = patient.volume(EXHALE, self.box)
        # Fewer nodes than usual, so that the lesson opens quickly.
        usual = BasisGrid.of(exhale)
        nodes = usual.grid.with_spacing(_NODE_SPACING_MM)
        basis_grid = BasisGrid(nodes, Volume(usual.weights, usual.grid).resampled(nodes).data)
        self.model = model_from_fields(exhale, [patient.forward_field(INHALE, nodes)], basis_grid=basis_grid)
        self.plane = self.cut("sagittal", patient.tumour.centroid, 2.5, 5.0)
        self._initialised = ModelEstimator(self.model)
        self._initialised.estimate(Frame(patient.image(self.plane), 0.0))

    def cut(self, plane: str, through: ArrayLike, pixel_mm: float, thickness_mm: float = 2.0) -> Grid:
        """A slice across the model's volume."""
        axes = self.patient.plane(plane).direction
        corners = self.box.corners - np.outer((self.box.corners - np.asarray(through)) @ axes[:, 2], axes[:, 2])
        return Grid.around(corners, (pixel_mm, pixel_mm, thickness_mm), axes)

    def estimator(self) -> ModelEstimator:
        """One that has seen only an exhale frame, so that the same sliders always give the same result."""
        return copy.deepcopy(self._initialised, {id(self.model): self.model})


@functools.cache
def scanner() -> Scanner:
    return Scanner()
