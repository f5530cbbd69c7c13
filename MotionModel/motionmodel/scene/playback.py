"""A study in the views, following its sequence browser, which is the only clock."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from motionmodel.imaging import BackwardField, Grid, Volume
from motionmodel.motion import MotionState
from motionmodel.motion.future import change_between
from motionmodel.scene.display import framing, maps, views
from motionmodel.scene.display.anatomy import BodyMasks
from motionmodel.scene.display.borrowed import BorrowedViews
from motionmodel.scene.display.captions import WARNING
from motionmodel.scene.display.comparison import ComparisonLayer
from motionmodel.scene.display.layouts import ACQUIRED, PLANES, PREDICTED
from motionmodel.scene.display.motion import MotionDisplay
from motionmodel.scene.display.plot import MotionPlot
from motionmodel.scene.display.shapes import Crosses
from motionmodel.scene.display.view_text import write_captions
from motionmodel.scene.nodes.coordinates import flip
from motionmodel.scene.nodes.images import frame_of, go_to_frame, is_playing, pause, set_grey_window, set_volume
from motionmodel.scene.nodes.lifetime import Observations, Transients, one_render
from motionmodel.scene.scoring import observations
from motionmodel.scene.settings import TrackSettings
from motionmodel.scene.study import Study
from motionmodel.scene.tracked_cine import CORRECTED_MM
from motionmodel.translation import tr as _

_TRAIL_S = 6.0
_LEAST_DRAG_MM = 0.2


class Playback:
    """It has the views from ``arrange`` until ``hide``. Hidden, its nodes still move, for a user who shows them.

    ``on_drag`` is told the index of a landmark that the user has dragged, and its new LPS position.
    """

    def __init__(
        self,
        study: Study,
        settings: TrackSettings,
        borrowed: BorrowedViews,
        anatomy: BodyMasks,
        on_drag: Callable[[int, np.ndarray], None],
    ) -> None:
        self.study, self._settings, self._borrowed, self._on_drag = study, settings, borrowed, on_drag
        self.display = MotionDisplay(study.model, anatomy, _("Motion in {name}").format(name=study.name))
        self._match_brightness()
        self._nodes = Transients()
        self.plot = MotionPlot(self._nodes, lambda step: go_to_frame(study.player, step))
        self.plot.chart.SetXAxisTitle(study.abscissa)
        self.comparison = ComparisonLayer(self._nodes)
        self.seen = Crosses(self._nodes, "Marked by the user", (0.2, 1.0, 0.4))
        self.uncorrected = Crosses(self._nodes, "Before the corrections", WARNING)
        self.in_views = self._showing_observations = self._blind = False
        self._stretches: Mapping[str, np.ndarray | None] = {}
        self._plane: Grid | None = None
        self._zoom: Grid | None = None
        self._drawn_in: list[Any] = []
        self._warped, self._dragged_in, self._draggable = study.model.reference, "", False
        self._watching = Observations()
        moving = self.display.landmarks.node
        self._watching.add(moving, moving.PointStartInteractionEvent, self._drag_started)
        self._watching.add(moving, moving.PointEndInteractionEvent, self._drag_ended)
        self.set_structures()
        self.hide()

    @property
    def frame(self) -> int:
        """The step that is shown."""
        return frame_of(self.study.player)

    @property
    def in_plane(self) -> bool:
        return not self.study.model.is_3d

    def set_structures(self) -> None:
        """Take the study's landmarks, regions and target. Call ``set_layers`` afterwards."""
        study = self.study
        self._trusted, self._drawn_in = study.paths.target_ok, []
        self.display.set_structures(study.carried, study.target, study.planned_setup)
        if not self.in_views:
            self.display.keep_to(())
        if study.target is None:
            self.plot.set_depths(study.paths, study.depths())
        else:
            before = study.before and study.displacements(study.before)
            self.plot.set_target(study.displacements(study.paths), study.target, study.axis_names, before)
        self.mark_stretches(self._stretches)

    def mark_stretches(self, stretches: Mapping[str, np.ndarray | None]) -> None:
        """Mark the steps of each ``hold``, or of the ``beam``, on the plot. None takes a mark away."""
        self._stretches = {**self._stretches, **stretches}
        for kind, during in stretches.items():
            self.plot.mark(kind, during)

    def arrange(self) -> None:
        """Take the views, and aim them. Call ``set_layers`` afterwards."""
        self._borrowed.take(framing.layout_for(self.study, self._settings.layout))
        self.in_views, self._drawn_in = True, []
        self.plot.put_in_view()
        self.put_volumes()
        self.aim_views()

    def aim_views(self) -> None:
        self._plane, self._zoom = None, framing.around_target(self.study) if self._settings.zoomed else None
        framing.aim_crossing_views(self._borrowed.aim, self.study, self._zoom)

    def put_volumes(self) -> None:
        """Give each slice view the image that its caption speaks of."""
        study, mapped = self.study, self._mapped
        for name in views.visible_slices():
            image = (study.acquired_volume or self.display.volume) if "volume" in self._layers else None
            if name == ACQUIRED or (name == PREDICTED and self._comparing):
                image = study.cine_node if name == ACQUIRED else self.comparison.node
            views.show_volumes(name, image, self.display.map.node if name in mapped else None, maps.OPACITY)

    def set_layers(self) -> None:
        """Apply the settings that say what is drawn, and draw the present step."""
        self.display.set_map(self._settings.overlay, self._mapped)
        self.put_volumes()
        self.display.set_layers(self._layers, in_3d=views.three_d_node() is not None)
        self.show_frame()

    def show_frame(self) -> None:
        study, step = self.study, self.frame
        state, model, playing = study.state(step), study.model, is_playing(study.player)
        field = model.passing_field(state) if playing else model.field(state)
        source, warp = self._prediction(step, state, field)
        recent, thorough = self._recent(step), not (self.in_views or playing)
        with one_render():
            if self.in_plane and source is not self._warped:
                set_volume(self.display.volume, source)
                self._warped = source
            self.display.motion.set(warp)
            if self.in_views:
                self._follow(step, recent[-1])
            self.display.show(model, state, field, playing, thorough)
            self.display.show_structures(model, state, field, recent, self._trusted[step], thorough)
            if (edit := study.drawn_at(step)) and (contour := self.display.target_contour):
                contour.show_instead(edit)
            if self.in_views:
                self._annotate(step, source, warp)

    def show_observations(self, shown: bool, alone: bool) -> None:
        """Draw the user's marks of the present frame. ``alone`` hides whatever could sway the next one."""
        self._showing_observations, self._blind = shown, alone
        if self.in_views:
            self.set_layers()

    def allow_dragging(self, allowed: bool) -> None:
        self._draggable = allowed
        self.display.landmarks.node.SetLocked(not allowed or self.study.frame_at(self.frame) is None)

    def hide(self) -> None:
        self.in_views = False
        self.plot.release()
        for crosses in (self.seen, self.uncorrected):
            crosses.show([])
        self.display.set_map(self._settings.overlay or "uncertainty", ())
        self.display.keep_to(())

    def remove(self) -> None:
        self._watching.clear()
        self.plot.release()
        self._nodes.remove()
        self.display.remove()

    @property
    def _layers(self) -> list[str]:
        return ["volume"] if self._blind else self._settings.layers

    @property
    def _comparing(self) -> bool:
        return self._settings.comparison != "side by side" and PREDICTED in views.visible_slices()

    @property
    def _mapped(self) -> list[str]:
        """The views that have the map."""
        overlay = self._settings.overlay
        if not overlay or self._blind or (overlay == "uncertainty" and not self.study.has_uncertainty):
            return []
        return [
            name for name in views.visible_slices() if name in PLANES or (name == PREDICTED and not self._comparing)
        ]

    def _match_brightness(self) -> None:
        """Window the prediction on the cine's own plane, so that the two look alike side by side."""
        if self.study.cine:
            points = (
                self.study.cine.grids[0].transformed(np.linalg.inv(self.study.setups[0])).with_spacing(3.0).points()
            )
            reference = self.study.model.reference
            if (inside := reference.grid.contains(points, 2.0)).any():
                set_grey_window(self.display.volume.GetDisplayNode(), reference.sample(points[inside]))

    def _recent(self, step: int) -> np.ndarray:
        """Where the targets have lately been, ending with now. A single breath is drawn all the way round."""
        paths = self.study.paths
        if self.study.is_timed:
            return paths.positions[paths.times_s.searchsorted(paths.times_s[step] - _TRAIL_S) : step + 1]
        return paths.positions[np.arange(step, step + len(paths.ok) + 1) % len(paths.ok)]

    def _follow(self, step: int, positions: np.ndarray) -> None:
        """Keep the views on the frame's plane, and if the user wishes on the target."""
        study, shown = self.study, views.visible_slices()
        if (plane := study.plane_at(step)) is not None and not (self._plane and plane.matches(self._plane)):
            self._plane = plane
            for name in set(shown) & {ACQUIRED, PREDICTED}:
                self._borrowed.aim.along(name, plane, self._zoom)
        if self._settings.follow_target and study.target is not None:
            for name in set(shown) & set(PLANES):
                self._borrowed.aim.move(name, positions[study.target])
        # Nothing of another moment is drawn over an acquired image.
        acquired = study.frame_at(step) is not None
        if (drawn_in := [v for v in views.own_nodes() if acquired or v.GetLayoutName() != ACQUIRED]) != self._drawn_in:
            self._drawn_in = drawn_in
            self.display.keep_to(drawn_in)
            self.allow_dragging(self._draggable)

    def _annotate(self, step: int, source: Volume, warp: BackwardField) -> None:
        study, settings = self.study, self._settings
        self.plot.show_frame(step)
        write_captions(self._borrowed.captions, study, step, settings.comparison, self._blind)
        marked = observations(settings) if self._showing_observations else []
        self.seen.show([each.position for each in marked if each.frame == study.frame_at(step)])
        earlier = study.before.positions[step] if study.before and self._draggable else study.paths.positions[step]
        self.uncorrected.show(earlier[np.linalg.norm(earlier - study.paths.positions[step], axis=1) > CORRECTED_MM])
        if self._comparing:
            self._compare(step, source, warp)

    def _frames_like(self, frame: int) -> np.ndarray:
        """Those that lie in the same plane."""
        assert self.study.cine is not None
        return next(frames for frames in self.study.cine.positions if frame in frames)

    def _prediction(self, step: int, state: MotionState, field: BackwardField) -> tuple[Volume, BackwardField]:
        """The image to warp, and the field to warp it with. ``field`` is the state's own.

        Without a 3D model, a second plane's reference is its first frame. The future is then made from the latest
        trusted frame, as tissue has crossed the plane since the first.
        """
        study, reference = self.study, self.study.model.reference
        if not (self.in_plane and study.cine and study.is_timed):
            return reference, field
        alike = self._frames_like(step)
        if not state.horizon_ms:
            return reference if study.cine.images[step].grid.matches(reference.grid) else study.cine.images[
                alike[0]
            ], field
        latest = int(max(alike[(alike <= step) & study.paths.ok[alike]], default=step))
        return study.cine.images[latest], change_between(study.model, study.state(latest, ahead=False), state)

    def _compare(self, step: int, source: Volume, field: BackwardField) -> None:
        """A forecast is compared with the frame of the same plane that was acquired nearest the time it is for."""
        study, times_s = self.study, self.study.paths.times_s
        assert study.cine is not None
        alike = self._frames_like(study.frame_at(step) or 0)
        frame = study.cine.images[
            alike[np.abs(times_s[alike] - times_s[step] - study.paths.horizon_ms / 1000).argmin()]
        ]
        predicted, grey = field.pull(source, frame.grid, outside=np.nan), study.cine_node.GetDisplayNode()
        self.comparison.show(frame, predicted.data, self._settings.comparison, grey.GetWindow(), grey.GetLevel())

    def _drag_started(self, node: Any, _event: str) -> None:
        self._dragged_in = node.GetAttribute("Markups.MovingInSliceView") or ""
        pause(self.study.player)

    def _drag_ended(self, node: Any, _event: str) -> None:
        expected = self.study.paths.positions[self.frame, : node.GetNumberOfControlPoints()]
        moves = flip([tuple(node.GetNthControlPointPosition(n)) for n in range(len(expected))]) - expected
        index = int(np.linalg.norm(moves, axis=1).argmax())
        if self._dragged_in:
            # Slicer drops a dragged point onto the view's plane, which is not something that the user has said.
            normal = views.normal_of(self._dragged_in)
            moves -= np.outer(moves @ normal, normal)
        # Only an acquired frame can show where a landmark really is.
        if self._dragged_in == ACQUIRED and np.linalg.norm(moves[index]) > _LEAST_DRAG_MM:
            self._on_drag(index, expected[index] + moves[index])
        else:
            self.show_frame()
