"""A patient model, moving in Slicer's views."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import slicer.util

from motionmodel.imaging import BackwardField
from motionmodel.motion import MotionState, PatientModel
from motionmodel.scene.annotations.carried import Carried
from motionmodel.scene.display import maps, views
from motionmodel.scene.display.anatomy import BodyMasks, FaintSurface
from motionmodel.scene.display.folder import add_folder, remove_folder
from motionmodel.scene.display.glyphs import GlyphLayer
from motionmodel.scene.display.shapes import Contour, MovingLandmarks, Trails
from motionmodel.scene.nodes.fields import FieldTransform
from motionmodel.scene.nodes.images import set_grey_window, set_volume
from motionmodel.scene.nodes.lifetime import Transients, list_in

PREDICTED_NAME = "Predicted volume (synthetic)"

_SOLID, _FAINT = 0.75, 0.22


class MotionDisplay:
    """The predicted volume, arrows, a map, contours, landmarks and trails of one model, in a folder called ``name``.

    Call ``set_structures`` and ``set_layers`` when those change. For each state, set ``motion``, and call ``show`` and
    ``show_structures``, which leave hidden nodes alone unless they are to be ``thorough``. No node of it is saved.
    """

    def __init__(self, model: PatientModel, anatomy: BodyMasks, name: str) -> None:
        self._nodes = nodes = Transients()
        self._folder = folder = add_folder(name)
        self._regions: dict[tuple[Any, ...], tuple[Transients, Contour]] = {}
        self._mapped: Sequence[str] = ()
        self._target: int | None = None
        motion = list_in(folder, nodes.add("Transform", "Motion"))
        self.motion = FieldTransform(motion)
        self.volume, grey = nodes.add_listed("ScalarVolume", PREDICTED_NAME, folder)
        set_grey_window(grey, model.reference.data)
        set_volume(self.volume, model.reference)
        self.volume.SetAndObserveTransformNodeID(motion.GetID())
        self.glyphs = GlyphLayer(nodes, anatomy.body, folder)
        self.map = maps.MapLayer(nodes, anatomy.body, folder)
        self.landmarks = MovingLandmarks(nodes, folder)
        self.trails = Trails(nodes, "Trajectories", folder)
        self.target_trail = Trails(nodes, "Target's trajectory", folder)
        self.target_trail.display.SetLineWidth(3)
        self.skin = FaintSurface(nodes, "Body outline", anatomy.body, 0.1)
        self.lungs = FaintSurface(nodes, "Lungs", anatomy.lungs, 0.2, model)
        self.contours: list[Contour] = []
        self.fixed: list[Contour] = []

    @property
    def nodes(self) -> list[Any]:
        return [*self._nodes.nodes, *(contour.node for _, contour in self._regions.values())]

    @property
    def target_contour(self) -> Contour | None:
        index = -1 if self._target is None else self._target - self.landmarks.node.GetNumberOfControlPoints()
        return self.contours[index] if index >= 0 else None

    def set_structures(self, carried: Carried, target: int | None, setup: np.ndarray) -> None:
        """``target`` counts the landmarks and then the regions. ``setup`` places what does not breathe."""
        self.landmarks.name(carried.landmarks.labels)
        earlier, self._regions, self._target = self._regions, {}, target
        for roi in (*carried.rois, *carried.fixed):
            if (key := (roi, carried.colours[roi.name])) not in earlier:
                name, nodes = f"{roi.name} ({'moving' if roi in carried.rois else 'fixed'})", Transients()
                earlier[key] = nodes, Contour(nodes, *key, name, self._folder)
            self._regions[key] = earlier.pop(key)
        for nodes, _ in earlier.values():
            nodes.remove()
        contours = [contour for _, contour in self._regions.values()]
        self.contours, self.fixed = contours[: len(carried.rois)], contours[len(carried.rois) :]
        for contour in self.fixed:
            contour.place(setup)

    def set_layers(self, layers: Collection[str], in_3d: bool = False) -> None:
        """Show some of ``volume``, ``target``, ``contours``, ``landmarks``, ``glyphs`` and ``trails``.

        The 3D view, if there is one, has the other contours and the target's trail whenever it has the target.
        """
        target = "target" in layers or ("contours" if self.target_contour else "landmarks") in layers
        self.glyphs.display.SetVisibility("glyphs" in layers)
        for surface in (self.skin, self.lungs):
            surface.display.SetVisibility("volume" in layers and in_3d)
        self.landmarks.display.SetVisibility("landmarks" in layers)
        self.landmarks.chosen_display.SetVisibility(target)
        self.trails.display.SetVisibility("trails" in layers and in_3d)
        self.target_trail.display.SetVisibility("trails" in layers or (target and in_3d))
        self.target_trail.display.SetVisibility2D("trails" in layers)
        for contour in (*self.contours, *self.fixed):
            is_target, in_slices = contour is self.target_contour, "contours" in layers
            with slicer.util.NodeModify(contour.display):
                around_it = target and in_3d and contour in self.contours
                contour.display.SetVisibility(in_slices or around_it or (target and is_target))
                contour.display.SetVisibility2D(in_slices or is_target)
                contour.display.SetOpacity(_SOLID if is_target else _FAINT)

    def set_map(self, overlay: str, view_names: Sequence[str]) -> None:
        """Work out an ``uncertainty`` or ``jacobian`` map for the named slice views, with a legend in the last."""
        self._mapped = view_names
        self.map.choose(overlay)
        self.map.put_legend_in(views.slice_node(view_names[-1]) if view_names else None)

    def keep_to(self, view_nodes: Sequence[Any]) -> None:
        """Draw only in these views. With none, hide everything, ready for the user to show it in any view."""
        if not view_nodes:
            self.set_layers(())
            self.target_trail.display.SetVisibility2D(True)
        for node in self.nodes:
            if node.IsA("vtkMRMLDisplayableNode") and not node.IsA("vtkMRMLVolumeNode") and node.GetDisplayNode():
                node.GetDisplayNode().SetViewNodeIDs([view.GetID() for view in view_nodes])
        for contour in (*self.contours, *self.fixed) if not view_nodes else ():
            contour.display.SetVisibility2D(True)

    def show(
        self, model: PatientModel, state: MotionState, field: BackwardField, playing: bool, thorough: bool
    ) -> None:
        """Move the arrows, the map and the anatomy to ``state``, whose field is ``field``.

        A frame that is only passing by gets its arrows and its map only where our views cut them.
        """
        passing = playing and views.visible_slices()
        if thorough or self.glyphs.display.GetVisibility():
            self.glyphs.show(field, state.setup, views.planes_of(passing) if passing else None)
        if thorough or self._mapped:
            self.map.show(model, state, field, views.planes_of(self._mapped) if passing else None)
        if self.skin.display.GetVisibility():
            for surface in (self.skin, self.lungs):
                surface.show(state.setup, float(model.prior.depth(state.coefficients)))

    def show_structures(
        self,
        model: PatientModel,
        state: MotionState,
        field: BackwardField,
        paths: np.ndarray,
        trusted: np.ndarray,
        thorough: bool,
    ) -> None:
        """Move the landmarks, the contours and their trails.

        ``paths`` (steps, targets, 3) is where the landmarks, and then the regions' centroids, have lately been; its
        last step is now. ``trusted`` (targets,) is of now.
        """
        count, target = paths.shape[1] - len(self.contours), self._target
        if thorough or self.landmarks.display.GetVisibility():
            self.landmarks.show(paths[-1, :count], trusted[:count])
        is_landmark = target is not None and target < count
        self.landmarks.show_chosen(paths[-1, target] if is_landmark else None, not is_landmark or bool(trusted[target]))
        for contour, centroid, ok in zip(self.contours, paths[-1, count:], trusted[count:], strict=True):
            if thorough or contour.display.GetVisibility():
                contour.show(model, state, field, centroid, ok)
        for trails, own in ((self.trails, slice(None)), (self.target_trail, [] if target is None else [target])):
            if thorough or trails.display.GetVisibility():
                trails.show(paths[:, own])

    def remove(self) -> None:
        for nodes, _ in self._regions.values():
            nodes.remove()
        self._nodes.remove()
        remove_folder()
