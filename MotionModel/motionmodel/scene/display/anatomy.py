"""The patient's skin and lungs, drawn faintly so that the 3D view says where the target is."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from motionmodel.imaging import Roi, Volume, apply_affine
from motionmodel.imaging.body import body_mask, tissue_mask
from motionmodel.motion import PatientModel
from motionmodel.scene.display.shapes import set_mesh, surface_mesh, surface_of
from motionmodel.scene.nodes.lifetime import Transients

_BODY_SPACING_MM = 4.0
_SURFACE_SPACING_MM = 7.0
_LEAST_LUNG_CM3 = 150.0
"""Gas in the bowel and the dark bone of an MRI come in smaller pieces."""


@dataclass(frozen=True, eq=False)
class BodyMasks:
    """``body`` is 1 where arrows and maps belong: inside the patient, and inside the image."""

    body: Volume
    lungs: Volume | None = None

    @classmethod
    def of(cls, model: PatientModel) -> "BodyMasks":
        """Takes a moment, and needs no scene."""
        if not model.is_3d:
            grid = model.reference.grid if len(model.basis.lattices) == 1 else model.basis.grid
            grid = grid.with_spacing(_BODY_SPACING_MM)
            return cls(Volume(np.ones(grid.shape, np.uint8), grid))
        coarse = model.reference.resampled(grid := model.reference.grid.with_spacing(_BODY_SPACING_MM))
        body = Volume(body_mask(model.reference).sample(grid.points()), grid)
        dark = ndimage.binary_erosion((body.data > 0.5) & ~tissue_mask(coarse).data, iterations=2, border_value=1)
        pieces, _ = ndimage.label(dark)
        large = np.bincount(pieces.ravel()) * grid.spacing.prod() > 1000 * _LEAST_LUNG_CM3
        large[0] = False
        return cls(body, Volume(ndimage.binary_dilation(large[pieces], iterations=2), grid))


class FaintSurface:
    """A coarse surface around a mask of the reference. With a ``model``, it takes that model's usual breath."""

    def __init__(
        self, nodes: Transients, name: str, mask: Volume | None, opacity: float, model: PatientModel | None = None
    ) -> None:
        self.node, self.display = nodes.add_shown("Model", name)
        self.display.SetColor(0.6, 0.78, 1.0)
        self.display.SetOpacity(opacity)
        self.display.SetAmbient(0.2)
        self.display.SetBackfaceCulling(True)
        self.node.SetSelectable(False)
        self._setup = np.zeros((4, 4))
        self._surface: tuple[np.ndarray, Any] | None = None
        if mask is not None and not mask.grid.is_slice:
            grid = mask.grid.with_spacing(_SURFACE_SPACING_MM * (1 if model else 1.6))
            if (inside := Volume(mask.data.astype(np.float32), mask.grid).sample(grid.points()) > 0.5).any():
                self._surface = surface_of(Roi("", Volume(inside, grid)), 1.3)
        self._breath = model.breath.at(self._surface[0]) if model and self._surface else None

    def show(self, setup: np.ndarray, depth: float) -> None:
        if self._surface is None or (self._breath is None and np.abs(setup - self._setup).max() < 0.5):
            return
        (vertices, triangles), self._setup = self._surface, setup
        moved = vertices if self._breath is None else vertices - depth * self._breath
        set_mesh(self.node, surface_mesh(apply_affine(setup, moved), triangles))
