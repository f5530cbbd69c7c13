"""Colour maps over the predicted volume: uncertainty and the Jacobian."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import slicer.util
from scipy import ndimage

from motionmodel.imaging import BackwardField, Volume, apply_affine
from motionmodel.motion import Basis, MotionState, PatientModel
from motionmodel.scene.display.sites import Sites
from motionmodel.scene.nodes.coordinates import editing, ijk_to_ras
from motionmodel.scene.nodes.images import set_volume
from motionmodel.scene.nodes.lifetime import Transients

OPACITY = 0.3

_COARSE_MM = 12.0
_OUTSIDE = -1.0


@dataclass(frozen=True)
class _Look:
    name: str
    title: str
    limits: tuple[float, float]
    label_format: str
    colours: tuple[tuple[float, float, float], ...]
    clear: tuple[float, float]
    """Values that call for no attention, and so are not tinted."""


_LOOKS = {
    "uncertainty": _Look(
        "Uncertainty, 95% radius (mm)",
        "± mm",
        (0.0, 12.0),
        "%.0f",
        ((0.95, 0.9, 0.15), (0.95, 0.9, 0.15), (1.0, 0.6, 0.1), (0.95, 0.3, 0.1), (0.8, 0.05, 0.3)),
        (0.0, 3.0),
    ),
    "jacobian": _Look(
        "Jacobian (volume ratio)",
        "Ratio",
        (0.6, 1.4),
        "%.1f",
        ((0.0, 0.3, 1.0), (0.2, 0.6, 1.0), (0.5, 0.5, 0.5), (1.0, 0.6, 0.2), (1.0, 0.05, 0.0)),
        (0.95, 1.05),
    ),
}


def _refinement(coarse: int, fine: int) -> np.ndarray:
    """The matrix (fine, coarse) that interpolates linearly between two samplings of one box."""
    places = (np.arange(fine) + 0.5) * coarse / fine - 0.5
    return np.array([np.interp(places, np.arange(coarse), row) for row in np.eye(coarse)], np.float32).T


def _growth(field: BackwardField, points: np.ndarray) -> np.ndarray:
    """``PatientModel.jacobian`` at a few points (n, 3), which takes a tenth of the time of the whole grid."""
    steps = field.grid.affine[:3, :3].T
    i, j, k = (field.map(points + steps[:, None]) - field.map(points - steps[:, None])) / 2
    shrinkage = (np.cross(i, j) * k).sum(axis=1) / np.linalg.det(steps)
    return np.where(shrinkage > 0, 1 / np.maximum(shrinkage, 0.1), 0)


class MapLayer:
    """One map at a time, with its legend, drawn only inside the patient."""

    def __init__(self, nodes: Transients, body: Volume, folder: int) -> None:
        self.kind = ""
        self._legend_view: Any = None
        self.node, self._display = nodes.add_listed("ScalarVolume", "Map", folder)
        # Maps are worked out on a grid that is coarse enough for playback, and cut to the skin on a fine one.
        self._grid = body.grid
        coarse = body.grid if body.grid.is_slice else body.grid.with_spacing(_COARSE_MM)
        self._ceiling = np.where(body.data < 0.5, _OUTSIDE, np.inf).astype(np.float32)
        needed = ndimage.binary_dilation(body.sample(coarse.points()) > 0, np.ones((3, 3, 3)))
        self._sites = Sites(coarse, needed, 1 + body.grid.spacing / coarse.spacing / 2)
        self._values = np.zeros(coarse.shape, np.float32)
        self._refine = [_refinement(*counts) for counts in zip(coarse.shape, self._grid.shape, strict=True)]
        self._modes_of: tuple[Basis, np.ndarray | slice, np.ndarray] | None = None
        set_volume(self.node, Volume(np.full(self._grid.shape, _OUTSIDE, np.float32), self._grid))

        self.colours = nodes.add("ColorTable", "Map colours")
        self.colours.SetTypeToUser()
        self.colours.SetNumberOfColors(256)
        self.colours.GetLookupTable().SetTableRange(0, 255)
        self._display.SetAndObserveColorNodeID(self.colours.GetID())
        self._display.SetAutoWindowLevel(False)
        self._display.SetInterpolate(body.grid.is_slice)
        self._display.SetThreshold(_OUTSIDE / 2, 1e6)
        self._display.SetApplyThreshold(True)

        self.legend = nodes.adopt(slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(self.node))
        self.legend.SetVisibility3D(False)
        self.legend.SetNumberOfLabels(5)
        self.legend.SetMaxNumberOfColors(64)
        self.legend.SetPosition(0.97, 0.35)
        for text in (self.legend.GetTitleTextProperty(), self.legend.GetLabelTextProperty()):
            text.SetFontFamilyToArial()
            text.SetBold(False)
            text.SetItalic(False)
        self.legend.SetVisibility(False)

    def put_legend_in(self, slice_node: Any) -> None:
        self._legend_view = slice_node
        self.legend.SetVisibility(bool(self.kind) and slice_node is not None)
        if slice_node is not None:
            self.legend.SetViewNodeIDs([slice_node.GetID()])
        self.size_legend()

    def size_legend(self) -> None:
        """Slicer scales a legend's text with its view, and this keeps it the same size in any."""
        if self._legend_view is not None:
            width, height, _ = self._legend_view.GetDimensions()
            self.legend.SetSize(min(0.2, 24 / width), min(0.6, 140 / height))

    def choose(self, kind: str) -> None:
        """``uncertainty``, ``jacobian``, or empty for no map."""
        if kind and kind != self.kind:
            look = _LOOKS[kind]
            stops = np.linspace(0, 255, len(look.colours))
            ramp = np.transpose([np.interp(range(256), stops, channel) for channel in zip(*look.colours, strict=True)])
            with slicer.util.NodeModify(self.colours):
                for index, (colour, value) in enumerate(
                    zip(ramp.tolist(), np.linspace(*look.limits, 256), strict=True)
                ):
                    self.colours.SetColor(index, str(index), *colour, float(not look.clear[0] <= value < look.clear[1]))
            self.node.SetName(look.name)
            self._display.SetWindowLevelMinMax(*look.limits)
            self.legend.SetTitleText(look.title)
            self.legend.SetLabelFormat(look.label_format)
        self.kind = kind

    def show(
        self, model: PatientModel, state: MotionState, field: BackwardField, planes: np.ndarray | None = None
    ) -> None:
        """``field`` is the state's. Given the ``planes`` of some views, only what they draw is brought up to date."""
        if not self.kind:
            return
        chosen = self._sites.needed_by(None if planes is None else planes @ state.setup)
        if self.kind == "uncertainty":
            values = self._radii(model, state, chosen)
        else:
            values = _growth(field, apply_affine(state.setup, self._sites.points[chosen]))
        self._values.flat[self._sites.indices[chosen]] = values
        along_k, along_j, along_i = self._refine
        slices = along_j @ self._values @ along_i.T
        with slicer.util.NodeModify(self.node), editing(self.node.GetImageData()) as fine:
            np.matmul(along_k, slices.reshape(len(slices), -1), out=fine.reshape(len(fine), -1))
            np.minimum(fine, self._ceiling, out=fine)
            self.node.SetIJKToRASMatrix(ijk_to_ras(self._grid.transformed(state.setup)))

    def _radii(self, model: PatientModel, state: MotionState, chosen: np.ndarray | slice) -> np.ndarray:
        points = self._sites.points[chosen]
        if self._modes_of is None or self._modes_of[0] is not model.basis or self._modes_of[1] is not chosen:
            self._modes_of = model.basis, chosen, model.basis.modes_at(points)
        modes = self._modes_of[2]
        if not len(points):
            return np.zeros(0)
        return model.radius95(points[None], modes[None], [state])[0]
