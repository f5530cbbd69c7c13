"""Arranging and aiming Slicer's views, through their nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import slicer.util
from numpy.typing import ArrayLike

from motionmodel.imaging import Grid
from motionmodel.imaging.grid import PLANE_NAMES
from motionmodel.scene.display.layouts import ACQUIRED, PLANES, PLOT, PREDICTED, SLICES, THREE_D, layout_node
from motionmodel.scene.nodes.coordinates import flip

_MARGIN = 1.03
_SETTLING = 6
"""For so many refits after it is turned, a view may be a new one, whose slider sends it to offset 0 a moment later."""


def view_along(plane: Grid) -> str:
    """The one of ``PLANES`` that is most nearly parallel to a slice."""
    return PLANES[int(np.abs(plane.normal).argmax())]


def slice_node(name: str) -> Any:
    return slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")


def composite_node(name: str) -> Any:
    return slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceCompositeNode")


def _in_layout(name: str) -> bool:
    return f'singletontag="{name}"' in (layout_node().GetCurrentLayoutDescription() or "")


def visible_slices() -> list[str]:
    """The names of our slice views that the layout shows."""
    return list(filter(_in_layout, SLICES))


def three_d_node() -> Any:
    """Ours, if the layout shows it."""
    return slicer.mrmlScene.GetSingletonNode(THREE_D, "vtkMRMLViewNode") if _in_layout(THREE_D) else None


def plot_node() -> Any:
    """Ours, if the layout shows it."""
    return slicer.mrmlScene.GetSingletonNode(PLOT, "vtkMRMLPlotViewNode") if _in_layout(PLOT) else None


def own_nodes() -> list[Any]:
    """Those of our views that the layout shows."""
    return list(filter(None, [*map(slice_node, visible_slices()), three_d_node(), plot_node()]))


def users_volume() -> Any:
    """The volume node that the user would be drawing on in their own views."""
    editor = slicer.mrmlScene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode")
    shown = composite_node("Red") and composite_node("Red").GetBackgroundVolumeID()
    return (editor and editor.GetSourceVolumeNode()) or slicer.mrmlScene.GetNodeByID(shown or "")


def offer_to_user(volume: Any) -> None:
    """Put a volume node in the user's own views, as Slicer does with one that it has loaded."""
    logic = slicer.app.applicationLogic()
    logic.GetSelectionNode().SetActiveVolumeID(volume.GetID())
    logic.PropagateBackgroundVolumeSelection()


def camera_of(view: Any) -> Any:
    return slicer.modules.cameras.logic().GetViewActiveCameraNode(view)


def show_volumes(name: str, background: Any, foreground: Any = None, opacity: float = 0.0) -> None:
    composite = composite_node(name)
    if background is not None:
        background.CreateDefaultDisplayNodes()
    with slicer.util.NodeModify(composite):
        composite.SetBackgroundVolumeID(background and background.GetID())
        composite.SetForegroundVolumeID(foreground and foreground.GetID())
        composite.SetLabelVolumeID(None)
        composite.SetForegroundOpacity(opacity)
        # Linked views would all be dragged onto one plane.
        composite.SetLinkedControl(False)


def move_slice(name: str, point: ArrayLike) -> None:
    """Slide a view along its normal until it passes through an LPS point."""
    slice_node(name).JumpSliceByOffsetting(*flip(point).tolist())


def point_on(name: str) -> np.ndarray:
    """The LPS point in the middle of a slice view."""
    return flip(_axis(name, 3))


def normal_of(name: str) -> np.ndarray:
    """The LPS unit normal of a slice view."""
    return flip(_axis(name, 2))


def planes_of(names: Sequence[str]) -> np.ndarray:
    """The planes (n, 4) of slice views. A row times an LPS point (x, y, z, 1) is the point's distance from one."""
    normals, points = flip([_axis(name, column) for column in (2, 3) for name in names]).reshape(2, -1, 3)
    return np.column_stack([normals, -(normals * points).sum(axis=1)])


def _axis(name: str, column: int) -> list[float]:
    to_ras = slice_node(name).GetSliceToRAS()
    return [to_ras.GetElement(row, column) for row in range(3)]


def sides_of(name: str) -> tuple[str, str]:
    """The letters of the patient's directions at the left and the right of a slice view."""
    right = flip(_axis(name, 0))
    letters = ("RL", "AP", "IS")[axis := int(np.abs(right).argmax())]
    return (letters[0], letters[1]) if right[axis] > 0 else (letters[1], letters[0])


def look_at(view: Any, grid: Grid, side: ArrayLike) -> None:
    """Show ``grid`` upright on a dark ground in a 3D view. ``side`` leads from it to the camera, in its own lengths."""
    with slicer.util.NodeModify(view):
        view.SetBoxVisible(False)
        view.SetAxisLabelsVisible(False)
        view.SetBackgroundColor(0.05, 0.06, 0.09)
        view.SetBackgroundColor2(0.16, 0.19, 0.26)
    length = grid.extent.max()
    with slicer.util.NodeModify(camera := camera_of(view)):
        camera.SetFocalPoint(flip(grid.centre).tolist())
        camera.SetPosition(flip(grid.centre + length * np.asarray(side)).tolist())
        camera.SetViewUp((0, 0, 1))
        camera.GetCamera().SetClippingRange(0.2 * length, 10 * length)


@dataclass
class _Fit:
    extent_mm: np.ndarray
    depth_mm: float | None
    through: np.ndarray
    age: int = 0
    size: tuple[int, ...] = ()
    field_mm: tuple[float, ...] = ()


class SliceAim:
    """Turns slice views to a plane, with an image filling each one."""

    def __init__(self) -> None:
        self._fits: dict[str, _Fit] = {}
        self._pinned: dict[str, np.ndarray] = {}

    def along(self, name: str, plane: Grid, fit: Grid | None = None) -> None:
        """Lay a view in a slice's plane, the way up that radiologists read the nearest standard plane."""
        if name in (ACQUIRED, PREDICTED):
            self._pinned[name] = plane.centre
        # A view shows the landmarks within its depth, which should be those within the slice.
        self._turn(name, plane.normal, plane.centre, fit or plane, float(plane.spacing[2]))

    def across(self, name: str, grid: Grid, through: ArrayLike) -> None:
        """Give one of ``PLANES`` its usual orientation, through an LPS point."""
        self._turn(name, np.eye(3)[PLANES.index(name)], np.asarray(through), grid)

    def move(self, name: str, point: ArrayLike) -> None:
        """Slide a view to an LPS point, unless it must stay in a slice's plane."""
        if name not in self._pinned:
            move_slice(name, point)

    def refit(self) -> None:
        """Fill the views that have been resized since, unless the user has zoomed. Call this now and then.

        An observer cannot do it: contours are not told of a change that is made while their view reports another.
        """
        for name, point in self._pinned.items():
            move_slice(name, point)  # A touch of the mouse wheel would leave a cine's view blank.
        for name, fit in list(self._fits.items()):
            node, fit.age = slice_node(name), fit.age + 1
            if fit.age <= _SETTLING and node.GetSliceOffset() == 0:
                move_slice(name, fit.through)
            if node.GetDimensions()[:2] != fit.size:
                fit.size = node.GetDimensions()[:2]
                fit.field_mm = tuple(np.multiply(fit.size, (fit.extent_mm / fit.size).max()).tolist())
                node.SetFieldOfView(*fit.field_mm, fit.depth_mm or node.GetFieldOfView()[2])
            elif not np.allclose(node.GetFieldOfView()[:2], fit.field_mm, rtol=0.01):
                del self._fits[name]

    def release(self) -> None:
        self._fits.clear()
        self._pinned.clear()

    def _turn(
        self, name: str, normal: np.ndarray, through: np.ndarray, fit: Grid, depth_mm: float | None = None
    ) -> None:
        node = slice_node(name)
        preset = node.GetSliceOrientationPreset(PLANE_NAMES[int(np.abs(normal).argmax())].capitalize())
        usual, normal = slicer.util.arrayFromVTKMatrix(preset), flip(normal)
        right = usual[:, 0] - (usual[:, 0] @ normal) * normal
        axes = np.column_stack([right, np.cross(normal, right), normal])
        axes *= np.sign((axes * usual).sum(axis=0)) / np.linalg.norm(axes, axis=0)
        matrix = np.eye(4)
        matrix[:3] = np.column_stack([axes, flip(fit.centre) + (flip(through - fit.centre) @ normal) * normal])
        with slicer.util.NodeModify(node):
            slicer.util.updateVTKMatrixFromArray(node.GetSliceToRAS(), matrix)
            node.SetXYZOrigin(0, 0, 0)
            node.UpdateMatrices()
        self._fits[name] = _Fit(_MARGIN * np.ptp(flip(fit.corners) @ axes[:, :2], axis=0), depth_mm, through)
        self.refit()
