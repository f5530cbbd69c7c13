"""Arrows that show breathing, without the set-up."""

import numpy as np
import vtk

from motionmodel.imaging import BackwardField, ForwardField, Grid, Volume, apply_affine
from motionmodel.scene.display.sites import Sites
from motionmodel.scene.nodes.fields import FieldTransform
from motionmodel.scene.nodes.lifetime import Transients

_SPACING_MM = 12.0
_ARROWS_ACROSS = 16
_INVERSION_STEPS = 4


class GlyphLayer:
    """Each arrow runs from a place in the reference to where that tissue is now."""

    def __init__(self, nodes: Transients, body: Volume, folder: int) -> None:
        self.node, self.display = nodes.add_listed("Transform", "Breathing arrows", folder)
        self._transform = FieldTransform(self.node)
        # A rim of empty nodes stops arrows at the edge of the image.
        grid = body.grid.with_spacing(_SPACING_MM)
        rim = (np.array(grid.size) > 1).astype(int)
        self._grid = grid.cropped(-rim, grid.size + 2 * rim)
        self._sites = Sites(self._grid, body.sample(self._grid.points(), outside=0) >= 0.5)
        self._vectors = np.zeros((*self._grid.shape, 3), np.float32)
        self._style(body.grid)
        nodes.adopt(self.display.GetColorNode())  # Slicer has made it, and would offer to save it.

    def _style(self, grid: Grid) -> None:
        colours = vtk.vtkColorTransferFunction()
        colours.AddRGBPoint(0, 1.0, 1.0, 0.65)
        colours.AddRGBPoint(20, 1.0, 0.8, 0.1)
        self.display.SetColorMap(colours)
        self.display.SetVisualizationMode(self.display.VIS_MODE_GLYPH)
        self.display.SetGlyphSpacingMm(grid.extent.max() / _ARROWS_ACROSS)
        self.display.SetGlyphDisplayRangeMinMm(1.0)
        self.display.SetGlyphDiameterMm(5.0)
        self.display.SetGlyphTipLengthPercent(40)
        if hasattr(self.display, "SetGlyphTipLengthPercent2D"):  # Slicer 5.10 lacks it.
            self.display.SetGlyphTipLengthPercent2D(45)
        self.display.SetSliceIntersectionThickness(2)
        self.display.SetEditorVisibility(False)
        self.display.SetVisibility2D(True)
        self.display.SetVisibility3D(False)

    def show(self, field: BackwardField, setup: np.ndarray, planes: np.ndarray | None = None) -> None:
        """``field`` goes from the room to the reference, and so includes ``setup``.

        Given the ``planes`` of some views, only the arrows that they draw are brought up to date.
        """
        chosen = self._sites.needed_by(None if planes is None else planes @ setup)
        at_rest = self._sites.points[chosen]
        moved = placed = apply_affine(setup, at_rest)
        for _ in range(_INVERSION_STEPS):
            moved = at_rest - field.at(moved)
        self._vectors.reshape(-1, 3)[self._sites.indices[chosen]] = moved - placed
        self._transform.set(ForwardField(self._vectors, self._grid.transformed(setup)))
