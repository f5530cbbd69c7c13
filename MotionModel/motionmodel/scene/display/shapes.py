"""Moving contours, landmarks and their trails.

Our own code moves them, and none is put under the transform: Slicer's inversion fails where organs slide.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer.util
import vtk
from numpy.typing import ArrayLike
from scipy import ndimage
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy

from motionmodel.imaging import BackwardField, Grid, Roi, apply_affine
from motionmodel.motion import MotionState, PatientModel
from motionmodel.scene.annotations.marks import LANDMARK_COLOUR, style_landmarks
from motionmodel.scene.nodes.coordinates import flip, image_from
from motionmodel.scene.nodes.lifetime import Transients

UNTRUSTED_COLOUR = (0.6, 0.6, 0.6)

_DEFORMATION_MM = 5.0
_FINEST_MM = 2.5
_MOST_NODES = 1500
_MOST_TRIANGLES = 6000
_MOST_LABELS = 8


def _points(lps: np.ndarray) -> Any:
    points = vtk.vtkPoints()
    points.SetData(numpy_to_vtk(flip(lps).astype(np.float32), True, vtk.VTK_FLOAT))
    return points


def _place_points(markups: Any, lps: Sequence[ArrayLike] | np.ndarray) -> None:
    """Give a markups node these points, and no others."""
    if len(lps) or markups.GetNumberOfControlPoints():
        markups.SetControlPointPositionsWorld(_points(np.asarray(lps).reshape(-1, 3)))


def set_mesh(model: Any, mesh: Any) -> None:
    with slicer.util.NodeModify(model):  # Otherwise each view cuts the mesh twice.
        model.SetAndObserveMesh(mesh)


def surface_of(roi: Roi, blur_voxels: float = 0.6) -> tuple[np.ndarray, Any]:
    """A smooth closed surface around a region: its LPS vertices (n, 3), and its triangles as VTK cells."""
    mask = roi.cropped().mask
    blur = np.where(np.array(mask.grid.shape) > 1, blur_voxels, 0.0)
    share = np.pad(ndimage.gaussian_filter(mask.data.astype(np.float32), blur), 1)
    contour = vtk.vtkFlyingEdges3D()
    contour.SetInputData(image_from(share))
    contour.SetValue(0, 0.47 * share.max())
    contour.ComputeNormalsOff()
    contour.Update()
    surface = contour.GetOutput()
    if (excess := surface.GetNumberOfPolys() / _MOST_TRIANGLES) > 1:
        thinning = vtk.vtkQuadricClustering()
        thinning.SetInputData(surface)
        thinning.SetDivisionSpacing(*[np.sqrt(excess)] * 3)
        thinning.Update()
        surface = thinning.GetOutput()
    return mask.grid.to_world(vtk_to_numpy(surface.GetPoints().GetData()) - 1), surface.GetPolys()


def surface_mesh(vertices: np.ndarray, triangles: Any) -> Any:
    mesh, normals = vtk.vtkPolyData(), vtk.vtkTriangleMeshPointNormals()
    mesh.SetPoints(_points(vertices))
    mesh.SetPolys(triangles)
    normals.SetInputData(mesh)
    normals.Update()
    return normals.GetOutput()


@functools.lru_cache(16)
def _line_cells(steps: int, count: int) -> Any:
    """``count`` lines, each through the next ``steps`` points. Meshes share them, so they must not be changed."""
    lines = vtk.vtkCellArray()
    if steps > 1:
        starts, order = np.arange(count + 1) * steps, np.arange(count * steps)
        lines.SetData(numpy_to_vtkIdTypeArray(starts, deep=True), numpy_to_vtkIdTypeArray(order, deep=True))
    return lines


def line_mesh(positions: np.ndarray) -> Any:
    """One line for each of ``positions`` (steps, lines, 3) in LPS."""
    steps, count = positions.shape[:2]
    mesh = vtk.vtkPolyData()
    mesh.SetPoints(_points(positions.swapaxes(0, 1).reshape(-1, 3)))
    mesh.SetLines(_line_cells(steps, count))
    return mesh


class Contour:
    """A region of the reference as a surface, whose outline shows in the slice views."""

    def __init__(self, nodes: Transients, roi: Roi, colour: tuple[float, ...], name: str, folder: int = 0) -> None:
        self.node, self.display = nodes.add_listed("Model", name, folder) if folder else nodes.add_shown("Model", name)
        self.roi, self.colour, self._centroid = roi, colour, roi.centroid
        self._vertices, self._triangles = surface_of(roi)
        self.display.SetColor(colour)
        self.display.SetVisibility2D(True)
        self.display.SetSliceIntersectionThickness(2)
        self.display.SetOpacity(0.25)
        self.display.SetAmbient(0.25)
        self.display.SetBackfaceColorHSVOffset(0, 0, 0)
        self.node.SetSelectable(False)

    def show(
        self, model: PatientModel, state: MotionState, field: BackwardField, centroid: np.ndarray, trusted: bool
    ) -> None:
        """``centroid`` is where the region's centre is now. Starting there keeps vertices on their side of a slide.

        ``field`` is the state's. It is too coarse for an outline that was measured in the frame.
        """
        start = self._vertices + centroid - self._centroid
        if state.local and len(state.local.positions):
            box = np.array([start.min(axis=0) - _DEFORMATION_MM, start.max(axis=0) + _DEFORMATION_MM])
            spacing = max(_FINEST_MM, np.cbrt(np.ptp(box, axis=0).prod() / _MOST_NODES))
            if spacing < field.grid.spacing.max():
                nodes = (grid := Grid.around(box, spacing)).points()
                field = BackwardField((model.to_reference(state, nodes) - nodes).astype(np.float32), grid)
        set_mesh(self.node, surface_mesh(field.unmap(self._vertices, start), self._triangles))
        self.display.SetColor(self.colour if trusted else UNTRUSTED_COLOUR)

    def show_instead(self, roi: Roi) -> None:
        set_mesh(self.node, surface_mesh(*surface_of(roi)))

    def place(self, setup: np.ndarray) -> None:
        """Show the region at rest, placed in the room by a 4×4 matrix."""
        set_mesh(self.node, surface_mesh(apply_affine(setup, self._vertices), self._triangles))


class MovingLandmarks:
    """Crosses in the slice views. The 3D view, where labels would collide, has only the one that is the target."""

    def __init__(self, nodes: Transients, folder: int) -> None:
        self.node, self.display = nodes.add_listed("MarkupsFiducial", "Landmarks (moving)", folder)
        self.chosen, self.chosen_display = nodes.add_shown("MarkupsFiducial", "Chosen landmark")
        for node in (self.node, self.chosen):
            style_landmarks(node.GetDisplayNode())
            node.SetLocked(True)
        self.display.SetVisibility3D(False)
        self.display.SetColor(UNTRUSTED_COLOUR)
        self.chosen_display.SetGlyphScale(1.6 * self.display.GetGlyphScale())
        self.chosen_display.SetPointLabelsVisibility(False)  # The view's caption names it.
        self.chosen_display.SetOccludedVisibility(True)
        self._labels: Sequence[str] = ()

    def name(self, labels: Sequence[str]) -> None:
        if labels == self._labels:
            return
        self._labels = labels
        with slicer.util.NodeModify(self.node):
            self.node.SetFixedNumberOfControlPoints(False)
            self.node.RemoveAllControlPoints()
            for label in labels:
                self.node.AddControlPoint((0.0, 0.0, 0.0), label)
            self.node.SetFixedNumberOfControlPoints(True)
        self.display.SetPointLabelsVisibility(len(labels) <= _MOST_LABELS)

    def show(self, positions: np.ndarray, trusted: np.ndarray) -> None:
        _place_points(self.node, positions)
        for index, ok in enumerate(trusted.tolist()):
            if self.node.GetNthControlPointSelected(index) != ok:  # Slicer gives selected points the other colour.
                self.node.SetNthControlPointSelected(index, ok)

    def show_chosen(self, position: np.ndarray | None, trusted: bool) -> None:
        _place_points(self.chosen, [] if position is None else [position])
        self.chosen_display.SetSelectedColor(LANDMARK_COLOUR if trusted else UNTRUSTED_COLOUR)


class Crosses:
    """Points that are not the result's own: where the user saw a landmark, or where it was before a correction."""

    def __init__(self, nodes: Transients, name: str, colour: tuple[float, float, float]) -> None:
        self.node, self.display = nodes.add_shown("MarkupsFiducial", name)
        self.display.SetSelectedColor(colour)
        self.display.SetGlyphType(self.display.Cross2D)
        self.display.SetGlyphScale(4.0)
        self.display.SetPointLabelsVisibility(False)
        self.display.SetPropertiesLabelVisibility(False)
        self.node.SetLocked(True)

    def show(self, positions: Sequence[ArrayLike] | np.ndarray) -> None:
        _place_points(self.node, positions)


class Trails:
    """The paths along which points have just come."""

    def __init__(self, nodes: Transients, name: str, folder: int) -> None:
        self.node, self.display = nodes.add_listed("Model", name, folder)
        self.display.SetColor(1.0, 0.95, 0.6)
        self.display.SetLighting(False)
        self.display.SetLineWidth(2)
        self.display.SetSliceDisplayModeToProjection()
        self.node.SetSelectable(False)

    def show(self, positions: np.ndarray) -> None:
        """``positions`` is (frames, points, 3)."""
        set_mesh(self.node, line_mesh(positions))
