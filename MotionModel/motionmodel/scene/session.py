"""MotionTrack's work in the scene, without its panel. It outlives the panel, so a reopened scene plays by itself."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable
from typing import Any

import numpy as np
import slicer
import vtk

from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Volume
from motionmodel.motion import TrackedMotion
from motionmodel.scene.annotations.annotator import Annotator
from motionmodel.scene.display import views
from motionmodel.scene.nodes.clock import Clock
from motionmodel.scene.nodes.images import browser_of, frame_of, holder_of, read_volume
from motionmodel.scene.nodes.lifetime import Listeners, one_render
from motionmodel.scene.playback import Playback
from motionmodel.scene.settings import TrackSettings
from motionmodel.scene.tracked_cine import TrackedCine, TrackedInputs, store_result


def log_problem(message: InputError | str) -> None:
    """What happens with no panel to tell. The message can name a patient, so it stays out of the log."""
    logging.getLogger(__name__).warning("Motion Track could not use an annotation or restore its result.")


class Session:
    """Get the scene's one session from ``current``.

    Attributes:
        changed: Told of every change but a new frame.
        frame_changed: Told when the image that is shown has stepped.
        restored: Told when a scene has been closed or opened, or an earlier result loaded.
        on_problem: Told of bad input that came from the views, where no caller could catch it.
        playback: The result in the views, once there is one.
    """

    def __init__(self) -> None:
        self.settings = TrackSettings()
        self.changed, self.frame_changed, self.restored = Listeners(), Listeners(), Listeners()
        self.on_problem: Callable[[InputError | str], None] = log_problem
        self.annotator = Annotator(
            self.settings, lambda: self.shown, self._annotations_changed, lambda message: self.on_problem(message)
        )
        self.playback: Playback | None = None
        self._study: TrackedCine | None = None
        self._stale = self._holding = False
        self._arrangement = -1
        self._needed: list[Any] = []
        self.aim, self._clock = views.SliceAim(), Clock(self._show_frame, self.frame_changed.notify)
        self._plane: Grid | None = None
        scene = slicer.mrmlScene
        scene.AddObserver(scene.StartCloseEvent, self._let_go)
        scene.AddObserver(scene.StartImportEvent, self._let_go)
        # The low priority lets Slicer make its views first.
        scene.AddObserver(scene.EndBatchProcessEvent, self._restore, -1.0)
        scene.AddObserver(scene.NodeRemovedEvent, self._node_removed)
        self._restore()

    @property
    def study(self) -> TrackedCine | None:
        """The tracked cine, up to date with every annotation and correction."""
        if self._stale and self._study is not None and self.playback is not None:
            self._stale = False
            self._study.update()
            self.playback.set_targets()
            if not self.showing_motion:
                self.playback.hide()
        return self._study

    @property
    def showing_motion(self) -> bool:
        return self.playback is not None and self.settings.showing_motion

    @property
    def shown(self) -> Any:
        """The volume node that the views show and that the user draws on: for a result, its cine."""
        if self.showing_motion:
            return self.settings.tracked_cine
        shown = (views.composite_node(name).GetBackgroundVolumeID() for name in views.visible_slices())
        return slicer.mrmlScene.GetNodeByID(next(shown, None) or "")

    def choose(self, **choices: Any) -> None:
        """Change settings, by their names in ``TrackSettings``, and everything that depends on them."""
        if "cine" in choices and choices["cine"] is not self.settings.cine:
            self.settings.interval_s = 0.0
        for name, value in choices.items():
            setattr(self.settings, name, value)
        if choices.keys() & {"landmarks", "segmentation"}:
            self.annotator.watch()
        if choices.keys() & {"landmarks", "segmentation", "segment", "horizon_ms", "corrections"}:
            self._stale = True
        self._redraw(arrange="layout" in choices)
        if self.showing_motion and self.playback and choices.keys() & {"target", "follow_target"}:
            self.playback.centre_on_target()
            self.playback.show_frame()

    def accept(self, result: TrackedMotion, inputs: TrackedInputs) -> None:
        """Keep a new result in the scene, in place of any other. ``show_motion`` then shows it."""
        self._close_result()
        store_result(self.settings, result, inputs)
        self.settings.showing_motion = False
        self.changed.notify()

    def open_result(self, body: Volume | None = None) -> None:
        """Make the nodes that show the scene's result, unless they exist. ``body`` saves finding ``imaged_body``."""
        if self.playback is not None or self.settings.result is None or self.settings.tracked_cine is None:
            return
        study = TrackedCine(self.settings)
        self._study, self.playback = study, Playback(study, self.settings, self.aim, self.correct, body)
        self.playback.set_targets()
        self.playback.hide()
        self._stale = False
        cine = study.cine_node
        self._needed = [study.node, cine, holder_of(cine), browser_of(cine)]

    def show_motion(self) -> None:
        self.open_result()
        if self.playback is not None:
            self.settings.showing_motion = True
            self._clock.follow(self.settings.tracked_cine)
            self._redraw(arrange=True)

    def show_image(self, node: Any) -> None:
        """Show an input by itself: a cine in its own plane, or a volume in three."""
        grid = read_volume(node).grid
        self.settings.showing_motion, self._plane = False, grid
        with one_render():
            if self.playback is not None:
                self.playback.hide()
            views.use_layout("cine" if grid.is_slice else "planes")
            for name in views.visible_slices():
                views.show_volumes(name, node)
                if grid.is_slice:
                    self.aim.along(name, grid)
                else:
                    self.aim.across(name, grid, grid.centre)
            if not grid.is_slice:
                views.aim_camera(grid)
                views.show_slices_in_3d(views.STANDARD)
        self._clock.follow(node)
        self._redraw()

    def refit(self) -> None:
        """Catch up with views that the user has resized or rearranged. Call this now and then."""
        if self.showing_motion and self.playback and self._arrangement != views.layout_node().GetViewArrangement():
            self.playback.aim_views()
            self._redraw()
        self.aim.refit()
        if self.playback is not None:
            self.playback.display.map.size_legend()

    def correct(self, landmark: int, position: np.ndarray) -> None:
        """Say where a landmark really is in the frame that is shown, in LPS. The model follows."""
        if (study := self.study) is not None:
            study.correct(landmark, frame_of(study.cine_node), position)
            self._annotations_changed()

    def allow_dragging(self, allowed: bool) -> None:
        """Let the user drag the moving landmarks, each drag being a correction. Only the present can be corrected."""
        if self.playback is not None:
            self.playback.display.landmarks.node.SetLocked(not allowed)
            if allowed and self.settings.horizon_ms:
                self.choose(horizon_ms=0.0)

    def show_observations(self, shown: bool, alone: bool = False) -> None:
        """Draw where the user saw the landmarks in each frame. ``alone`` hides the result's own meanwhile."""
        if self.playback is not None:
            self.playback.show_observations(shown, alone)

    def _redraw(self, arrange: bool = False) -> None:
        with one_render():
            self.annotator.show_those_of(None if self.showing_motion else self.shown)
            if self.showing_motion and self.study and self.playback:
                if arrange:
                    self.playback.arrange()
                self.playback.set_layers()
                self._arrangement = views.layout_node().GetViewArrangement()
        self.changed.notify()

    def _annotations_changed(self) -> None:
        self._stale = True
        if not slicer.mrmlScene.IsBatchProcessing():
            self._redraw()

    def _show_frame(self, node: Any) -> None:
        if self.showing_motion and self.playback is not None:
            self.playback.show_frame()
        elif (grid := read_volume(node).grid).is_slice and not (self._plane and grid.matches(self._plane)):
            self._plane = grid
            self.aim.along(views.ACQUIRED, grid)

    def _close_result(self) -> None:
        playback, self.playback, self._study, self._needed = self.playback, None, None, []
        if playback is not None:
            self._clock.stop()
            playback.remove()

    def _let_go(self, *_: Any) -> None:
        self._holding = False
        self.annotator.stop()
        self._clock.stop()
        self.aim.release()
        self._close_result()
        views.register_layouts()

    def _restore(self, *_: Any) -> None:
        """Take up the scene, once closing or opening it is over."""
        if slicer.mrmlScene.IsBatchProcessing():
            return
        if self._holding:
            if self._stale:
                self._redraw()
            return
        self._holding = True
        views.register_layouts()
        self.annotator.watch()
        try:
            self.open_result()
        except InputError as error:
            self.on_problem(error)
        if self.showing_motion:
            self.show_motion()
        elif (shown := self.shown) is not None and shown in (self.settings.cine, self.settings.image):
            self._clock.follow(shown)
        self.restored.notify()
        self.changed.notify()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _node_removed(self, scene: Any, _event: str, node: Any) -> None:
        if scene.IsClosing() or scene.IsImporting():
            return
        if node in self._needed:
            self._close_result()
            self.changed.notify()
        elif not node.GetHideFromEditors() and node.IsA("vtkMRMLDisplayableNode"):
            self.annotator.watch()
            self._annotations_changed()


@functools.cache
def current() -> Session:
    return Session()
