"""A study in the views, following the cine's sequence browser, which is the only clock."""

from collections.abc import Callable
from typing import Any

import numpy as np

from motionmodel.imaging import BackwardField, Grid, Volume
from motionmodel.motion import MotionState
from motionmodel.motion.future import change_between
from motionmodel.scene.display import views
from motionmodel.scene.display.comparison import ComparisonLayer
from motionmodel.scene.display.motion import MotionDisplay
from motionmodel.scene.display.plot import MotionPlot
from motionmodel.scene.display.shapes import SeenPoints
from motionmodel.scene.nodes.coordinates import flip
from motionmodel.scene.nodes.images import frame_of, is_playing, pause, set_grey_window, set_volume
from motionmodel.scene.nodes.lifetime import Observations, Transients, one_render
from motionmodel.scene.scoring import observations
from motionmodel.scene.settings import TrackSettings
from motionmodel.scene.tracked_cine import TrackedCine

_TRAIL_S = 6.0
_LEAST_DRAG_MM = 0.2


class Playback:
    """``on_drag`` is told the index of a landmark that the user has dragged, and its new LPS position."""

    def __init__(
        self,
        study: TrackedCine,
        settings: TrackSettings,
        aim: views.SliceAim,
        on_drag: Callable[[int, np.ndarray], None],
        body: Volume | None = None,
    ) -> None:
        self._study, self._settings, self._aim, self._on_drag = study, settings, aim, on_drag
        self.display = MotionDisplay(study.original.model, body)
        self._match_brightness()
        self._nodes = Transients()
        self.plot = MotionPlot(self._nodes)
        self.comparison = ComparisonLayer(self._nodes)
        self.seen = SeenPoints(self._nodes)
        self._showing_observations = self._result_hidden = False
        self._plane: Grid | None = None
        self._warped = study.original.model.reference
        self._dragged_in = ""
        self._plane_of = {
            int(n): grid for grid, ns in zip(study.cine.grids, study.cine.positions, strict=True) for n in ns
        }
        self._watching = Observations()
        moving = self.display.landmarks.node
        self._watching.add(moving, moving.PointStartInteractionEvent, self._drag_started)
        self._watching.add(moving, moving.PointEndInteractionEvent, self._drag_ended)

    @property
    def frame(self) -> int:
        return frame_of(self._study.cine_node)

    @property
    def in_plane(self) -> bool:
        return not self._study.original.model.is_3d

    def set_targets(self) -> None:
        """Take the study's landmarks and regions. Call ``set_layers`` afterwards."""
        study = self._study
        self.display.set_targets(study.result.landmarks, study.result.rois, [s.colour for s in study.segments])

    def arrange(self) -> None:
        """Choose the layout and aim every view. Call ``set_layers`` afterwards."""
        views.use_layout("compare" if self.in_plane else self._settings.layout, self._study.cine.grids[0])
        self.aim_views()

    def aim_views(self) -> None:
        """Aim the views of the present layout, which may be one that the user chose in Slicer."""
        study, first = self._study, self._study.cine.grids[0]
        self.plot.put_in_view()
        shown, self._plane = views.visible_slices(), None
        imaged = study.original.model.reference.grid.transformed(study.original.states.setups[-1])
        own_views = {views.view_along(plane): plane for plane in reversed(study.cine.grids)}
        for name in set(shown) & set(views.STANDARD):
            if name in own_views:
                self._aim.along(name, own_views[name], imaged)
            else:
                self._aim.across(name, imaged, first.centre)
        self.centre_on_target()
        crossing = [name for name in views.STANDARD[:2] if name in shown and name not in own_views]
        self.display.glyphs.raise_from(views.slice_node(crossing[0]) if crossing else None)
        views.aim_camera(imaged, first)

    def centre_on_target(self) -> None:
        """Move the views that cross the cine to the target's usual place."""
        if (target := self._study.target) is not None:
            own = {views.view_along(plane) for plane in self._study.cine.grids}
            for name in set(views.visible_slices()) & set(views.STANDARD) - own:
                views.move_slice(name, np.median(self._study.paths.positions[:, target], axis=0))

    def set_layers(self) -> None:
        """Apply the settings that say what is drawn, and draw the present frame."""
        settings, study, shown = self._settings, self._study, views.visible_slices()
        predicted = [name for name in shown if name != views.ACQUIRED]
        if views.ACQUIRED in shown:
            views.show_volumes(views.ACQUIRED, study.cine_node)
        if self._comparing:
            predicted.remove(views.PREDICTED)
            views.show_volumes(views.PREDICTED, self.comparison.node)
        layers = ["volume"] if self._result_hidden else settings.layers
        self.display.set_layers(layers, settings.overlay if predicted else "", predicted)
        in_3d = views.PREDICTED if views.PREDICTED in shown else views.view_along(study.cine.grids[0])
        views.show_slices_in_3d([in_3d] if "volume" in settings.layers else [])
        if study.target is None:
            self.plot.set_depths(study.paths, study.result.depths(study.paths.horizon_ms))
        else:
            self.plot.set_target(study.breathing(ahead=True), study.target, study.axis_names)
        self.show_frame()

    def show_frame(self) -> None:
        study, frame = self._study, self.frame
        paths = study.paths
        state = study.result.state(frame, paths.horizon_ms)
        recent = paths.positions[paths.times_s.searchsorted(state.time_s - _TRAIL_S) : frame + 1]
        model, playing = study.result.model, is_playing(study.cine_node)
        field = model.passing_field(state) if playing else model.field(state)
        source, warp = self._prediction(frame, state, field)
        with one_render():
            self._follow_plane(self._plane_of[frame])
            if self._settings.follow_target and study.target is not None:
                for name in views.STANDARD:
                    views.move_slice(name, recent[-1, study.target])
            if self.in_plane and source is not self._warped:
                set_volume(self.display.volume, source)
                self._warped = source
            self.display.motion.set(warp)
            self.display.show(model, state, field, playing)
            self.display.show_targets(recent, study.target, field, state.ok)
            self.plot.show_frame(frame)
            self._draw_observations()
            if self._comparing:
                self._compare(frame, source, warp)

    def show_observations(self, shown: bool, alone: bool) -> None:
        """Draw the user's marks of the present frame. ``alone`` hides whatever could sway the next one."""
        self._showing_observations = shown
        if alone != self._result_hidden:
            self._result_hidden = alone
            if self._settings.showing_motion:
                self.set_layers()
        self._draw_observations()

    def hide(self) -> None:
        self.seen.show([])
        self.display.set_layers(())
        views.show_slices_in_3d(())

    def remove(self) -> None:
        self._watching.clear()
        self._nodes.remove()
        self.display.remove()

    @property
    def _comparing(self) -> bool:
        return self._settings.comparison != "side by side" and views.PREDICTED in views.visible_slices()

    def _match_brightness(self) -> None:
        """Window the prediction on the cine's own plane, so that the two look alike side by side."""
        original = self._study.original
        points = original.planes[0].transformed(np.linalg.inv(original.states.setups[0])).with_spacing(3.0).points()
        reference = original.model.reference
        set_grey_window(
            self.display.volume.GetDisplayNode(), reference.sample(points[reference.grid.contains(points, 2.0)])
        )

    def _frames_like(self, frame: int) -> np.ndarray:
        """Those that lie in the same plane."""
        cine = self._study.cine
        return cine.positions[cine.grids.index(self._plane_of[frame])]

    def _reference(self, frame: int) -> Volume:
        """Without a 3D model, each plane has a reference of its own: its first frame."""
        reference = self._study.original.model.reference
        if not self.in_plane or self._plane_of[frame].matches(reference.grid):
            return reference
        return self._study.cine.images[self._frames_like(frame)[0]]

    def _follow_plane(self, plane: Grid) -> None:
        if plane is self._plane:
            return
        self._plane = plane
        for name in set(views.visible_slices()) & {views.ACQUIRED, views.PREDICTED}:
            self._aim.along(name, plane)

    def _prediction(self, frame: int, state: MotionState, field: BackwardField) -> tuple[Volume, BackwardField]:
        """The image to warp, and the field to warp it with. ``field`` is the state's own.

        Without a 3D model the future is made from the latest trusted frame, as tissue has crossed the plane since the
        first.
        """
        study = self._study
        if not (self.in_plane and state.horizon_ms):
            return self._reference(frame), field
        alike = self._frames_like(frame)
        latest = int(max(alike[(alike <= frame) & study.paths.ok[alike]], default=frame))
        return study.cine.images[latest], change_between(study.result.model, study.result.state(latest), state)

    def _draw_observations(self) -> None:
        shown = observations(self._settings) if self._showing_observations and self._settings.showing_motion else []
        self.seen.show([each.position for each in shown if each.frame == self.frame])

    def _compare(self, frame: int, source: Volume, field: BackwardField) -> None:
        """A forecast is compared with the frame of the same plane that was acquired nearest the time it is for."""
        study, alike, times_s = self._study, self._frames_like(frame), self._study.paths.times_s
        nearest = alike[np.abs(times_s[alike] - times_s[frame] - study.paths.horizon_ms / 1000).argmin()]
        predicted = field.pull(source, self._plane_of[frame], outside=np.nan)
        grey = study.cine_node.GetDisplayNode()
        self.comparison.show(
            study.cine.images[nearest], predicted.data, self._settings.comparison, grey.GetWindow(), grey.GetLevel()
        )

    def _drag_started(self, node: Any, _event: str) -> None:
        self._dragged_in = node.GetAttribute("Markups.MovingInSliceView") or ""
        pause(self._study.cine_node)

    def _drag_ended(self, node: Any, _event: str) -> None:
        expected = self._study.paths.positions[self.frame, : node.GetNumberOfControlPoints()]
        moves = flip([tuple(node.GetNthControlPointPosition(n)) for n in range(len(expected))]) - expected
        if self._dragged_in:
            # Slicer drops a dragged point onto the view's plane, which is not something that the user has said.
            normal = views.normal_of(self._dragged_in)
            moves -= np.outer(moves @ normal, normal)
        index = int(np.linalg.norm(moves, axis=1).argmax())
        if np.linalg.norm(moves[index]) > _LEAST_DRAG_MM:
            self._on_drag(index, expected[index] + moves[index])
        else:
            self.show_frame()
