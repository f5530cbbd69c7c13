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

from motionmodel.imaging import BackwardField, Roi, Volume, apply_affine
from motionmodel.scene.annotations.marks import LANDMARK_COLOUR, style_landmarks
from motionmodel.scene.nodes.coordinates import flip, image_from
from motionmodel.scene.nodes.lifetime import Transients

UNTRUSTED_COLOUR = (0.6, 0.6, 0.6)

_CHOSEN_COLOUR = (1.0, 0.55, 0.95)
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


class Skin:
    """A faint outline of the patient at rest, which tells where things are in the 3D view."""

    def __init__(self, nodes: Transients, body: Volume) -> None:
        self.node, self.display = nodes.add_shown("Model", "Body outline")
        self.display.SetColor(0.75, 0.85, 1.0)
        self.display.SetOpacity(0.12)
        self.node.SetSelectable(False)
        coarse = body.resampled(body.grid.with_spacing(10.0))
        inside = Volume(coarse.data > 0.5, coarse.grid)
        self._surface = surface_of(Roi("", inside), 1.0) if inside.data.any() and not body.grid.is_slice else None
        self._setup = np.zeros((4, 4))

    def place(self, setup: np.ndarray) -> None:
        if self._surface is not None and np.abs(setup - self._setup).max() > 0.5:
            self._setup = setup
            set_mesh(self.node, surface_mesh(apply_affine(setup, self._surface[0]), self._surface[1]))


class Contour:
    """A region of the reference as a surface, whose outline shows in the slice views."""

    def __init__(self, nodes: Transients, roi: Roi, colour: tuple[float, float, float]) -> None:
        self.node, self.display = nodes.add_shown("Model", f"{roi.name} (moving)")
        self._colour, self._centroid = colour, roi.centroid
        self._vertices, self._triangles = surface_of(roi)
        self.display.SetColor(colour)
        self.display.SetVisibility2D(True)
        self.display.SetSliceIntersectionThickness(2)
        self.display.SetOpacity(0.85)
        self.display.SetAmbient(0.25)
        self.display.SetBackfaceColorHSVOffset(0, 0, 0)
        self.node.SetSelectable(False)

    def show(self, field: BackwardField, centroid: np.ndarray, trusted: bool) -> None:
        """``centroid`` is where the region's centre is now. Starting there keeps vertices on their side of a slide."""
        self._draw(field.unmap(self._vertices, self._vertices + centroid - self._centroid))
        self.display.SetColor(self._colour if trusted else UNTRUSTED_COLOUR)

    def place(self, setup: np.ndarray) -> None:
        """Show the region at rest, placed in the room by a 4×4 matrix."""
        self._draw(apply_affine(setup, self._vertices))

    def _draw(self, vertices: np.ndarray) -> None:
        set_mesh(self.node, surface_mesh(vertices, self._triangles))


class MovingLandmarks:
    """Where there are too many to label, the chosen one alone has a label, and a colour of its own."""

    def __init__(self, nodes: Transients) -> None:
        self.node, self.display = nodes.add_shown("MarkupsFiducial", "Landmarks (moving)")
        self.chosen, self._chosen_display = nodes.add_shown("MarkupsFiducial", "Chosen landmark")
        for node in (self.node, self.chosen):
            style_landmarks(node.GetDisplayNode())
            node.SetLocked(True)
        self._chosen_display.SetGlyphScale(1.5 * self.display.GetGlyphScale())
        self._labels: Sequence[str] = ()

    def set_visible(self, visible: bool) -> None:
        self.display.SetVisibility(visible)
        self._chosen_display.SetVisibility(visible)

    def name(self, labels: Sequence[str]) -> None:
        self._labels = labels
        with slicer.util.NodeModify(self.node):
            self.node.SetFixedNumberOfControlPoints(False)
            self.node.RemoveAllControlPoints()
            for label in labels:
                self.node.AddControlPoint((0.0, 0.0, 0.0), label)
            self.node.SetFixedNumberOfControlPoints(True)
        self.display.SetPointLabelsVisibility(len(labels) <= _MOST_LABELS)

    def show(self, positions: np.ndarray, target: int | None, trusted: bool) -> None:
        """A ``target`` beyond ``positions`` is a region, so no landmark is chosen."""
        _place_points(self.node, positions)
        self.display.SetSelectedColor(LANDMARK_COLOUR if trusted else UNTRUSTED_COLOUR)
        if target is None or target >= len(positions) or len(positions) <= _MOST_LABELS:
            _place_points(self.chosen, [])
        else:
            _place_points(self.chosen, [positions[target]])
            self.chosen.SetNthControlPointLabel(0, self._labels[target])
            self._chosen_display.SetSelectedColor(_CHOSEN_COLOUR if trusted else UNTRUSTED_COLOUR)


class SeenPoints:
    """Where the user has said that landmarks really are."""

    def __init__(self, nodes: Transients) -> None:
        self.node, display = nodes.add_shown("MarkupsFiducial", "Marked by the user")
        display.SetSelectedColor(0.2, 1.0, 0.4)
        display.SetGlyphType(display.Cross2D)
        display.SetGlyphScale(4.0)
        display.SetPointLabelsVisibility(False)
        display.SetPropertiesLabelVisibility(False)
        self.node.SetLocked(True)

    def show(self, positions: Sequence[Sequence[float]]) -> None:
        _place_points(self.node, positions)


class Trails:
    """The paths along which points have just come."""

    def __init__(self, nodes: Transients, name: str) -> None:
        self.node, self.display = nodes.add_shown("Model", name)
        self.display.SetColor(0.55, 1.0, 0.45)
        self.display.SetLighting(False)
        self.display.SetLineWidth(2)
        self.display.SetSliceDisplayModeToProjection()
        self.node.SetSelectable(False)

    def show(self, positions: np.ndarray) -> None:
        """``positions`` is (frames, points, 3)."""
        set_mesh(self.node, line_mesh(positions))
