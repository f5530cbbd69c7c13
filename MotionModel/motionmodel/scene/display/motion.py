"""A patient model, moving in Slicer's views."""

from collections.abc import Collection, Sequence

import numpy as np

from motionmodel.imaging import BackwardField, Landmarks, Roi, Volume
from motionmodel.imaging.body import body_mask
from motionmodel.motion import MotionState, PatientModel
from motionmodel.scene.annotations.marks import TUMOUR_COLOUR
from motionmodel.scene.display import maps, views
from motionmodel.scene.display.glyphs import GlyphLayer
from motionmodel.scene.display.shapes import Contour, MovingLandmarks, Skin, Trails
from motionmodel.scene.nodes.fields import FieldTransform
from motionmodel.scene.nodes.images import set_grey_window, set_volume
from motionmodel.scene.nodes.lifetime import Transients

LAYERS = ("volume", "glyphs", "contours", "landmarks", "trails")
PREDICTED_NAME = "Predicted volume (synthetic)"

_BODY_SPACING_MM = 4.0


def imaged_body(model: PatientModel) -> Volume:
    """1 where arrows and maps belong: inside the patient, and inside the image. Takes a moment; needs no scene."""
    if not model.is_3d:
        grid = model.reference.grid if len(model.basis.lattices) == 1 else model.basis.grid
        grid = grid.with_spacing(_BODY_SPACING_MM)
        return Volume(np.ones(grid.shape, np.uint8), grid)
    grid = model.reference.grid.with_spacing(_BODY_SPACING_MM)
    return Volume(body_mask(model.reference).sample(grid.points()), grid)


class MotionDisplay:
    """The predicted volume, arrows, a map, contours, landmarks and trails of one model, for any state.

    Call ``set_targets`` and ``set_layers`` when those change. For each state, set ``motion``, and call ``show`` and
    ``show_targets``, which leave hidden layers alone. No node of it is saved.
    """

    def __init__(self, model: PatientModel, body: Volume | None = None) -> None:
        body = body or imaged_body(model)
        self._fixed, self._of_regions = Transients(), Transients()
        self._layers: Collection[str] = LAYERS
        self._mapped: Sequence[str] = ()
        self.motion = FieldTransform(self._fixed.add("Transform", "Motion"))
        self.volume, grey = self._fixed.add_shown("ScalarVolume", PREDICTED_NAME)
        set_grey_window(grey, model.reference.data)
        set_volume(self.volume, model.reference)
        self.volume.SetAndObserveTransformNodeID(self.motion.node.GetID())
        self.glyphs = GlyphLayer(self._fixed, body)
        self.map = maps.MapLayer(self._fixed, body)
        self.landmarks = MovingLandmarks(self._fixed)
        self.trails = Trails(self._fixed, "Trajectories")
        self.target_trail = Trails(self._fixed, "Target's trajectory")
        self.target_trail.display.SetVisibility2D(True)
        self.target_trail.display.SetVisibility3D(False)
        self.skin = Skin(self._fixed, body)
        self.contours: list[Contour] = []

    def set_targets(
        self, landmarks: Landmarks, rois: Sequence[Roi], colours: Sequence[tuple[float, float, float]] = ()
    ) -> None:
        """Choose the landmarks and regions, which lie on the reference."""
        self.landmarks.name(landmarks.labels)
        self._of_regions.remove()
        colours = colours or [TUMOUR_COLOUR] * len(rois)
        self.contours = [Contour(self._of_regions, *pair) for pair in zip(rois, colours, strict=True)]

    def set_layers(self, layers: Collection[str], overlay: str = "", view_names: Sequence[str] = ()) -> None:
        """Show some of ``LAYERS``, and an ``uncertainty`` or ``jacobian`` overlay, in the named slice views."""
        self._layers = layers
        self.map.choose(overlay)
        # The view beside the acquired frame stays grey, to be compared with it, unless it is the only one.
        self._mapped = mapped = [name for name in view_names if name != views.PREDICTED] or view_names
        for name in view_names:
            background = self.volume if "volume" in layers else None
            views.show_volumes(name, background, self.map.node if overlay and name in mapped else None, maps.OPACITY)
        self.glyphs.display.SetVisibility("glyphs" in layers)
        self.map.put_legend_in(views.slice_node(mapped[-1]) if mapped else None)
        self.skin.display.SetVisibility("volume" in layers)
        self.landmarks.set_visible("landmarks" in layers)
        for trails in (self.trails, self.target_trail):
            trails.display.SetVisibility("trails" in layers)
        for contour in self.contours:
            contour.display.SetVisibility("contours" in layers)

    def show(self, model: PatientModel, state: MotionState, field: BackwardField, playing: bool = False) -> None:
        """Move the arrows, the map and the skin to ``state``, whose field is ``field``.

        A frame that is only passing by gets its arrows and its map only where the views cut them.
        """
        if "glyphs" in self._layers:
            self.glyphs.show(field, state.setup, views.planes_of(views.slices_in_layout()) if playing else None)
        self.map.show(model, state, field, views.planes_of(self._mapped) if playing else None)
        self.skin.place(state.setup)

    def show_targets(self, paths: np.ndarray, target: int | None, field: BackwardField, trusted: bool) -> None:
        """Move the landmarks, the contours and their trails.

        ``paths`` (steps, targets, 3) is where the landmarks, and then the regions' centroids, have lately been; its
        last step is now. The slice views draw only the path of ``target``.
        """
        count = paths.shape[1] - len(self.contours)
        if "landmarks" in self._layers:
            self.landmarks.show(paths[-1, :count], target, trusted)
        if "contours" in self._layers:
            for contour, centroid in zip(self.contours, paths[-1, count:], strict=True):
                contour.show(field, centroid, trusted)
        if "trails" in self._layers:
            self.trails.show(paths)
            self.target_trail.show(paths[:, [] if target is None else [target]])

    def remove(self) -> None:
        self._of_regions.remove()
        self._fixed.remove()
