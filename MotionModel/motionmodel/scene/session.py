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
from motionmodel.motion import PatientModel, TrackedMotion
from motionmodel.scene import upgrade
from motionmodel.scene.annotations.annotator import Annotator
from motionmodel.scene.annotations.structures import Structure, middle_of, target_of
from motionmodel.scene.display import layouts, views
from motionmodel.scene.display.anatomy import BodyMasks
from motionmodel.scene.display.borrowed import BorrowedViews
from motionmodel.scene.display.framing import layout_for
from motionmodel.scene.display.image_view import ImageView
from motionmodel.scene.nodes.clock import Clock
from motionmodel.scene.nodes.image_refs import describe_frame, key_of, node_at
from motionmodel.scene.nodes.images import frame_of, go_to_frame, pause
from motionmodel.scene.nodes.lifetime import Listeners, in_scene, one_render
from motionmodel.scene.playback import Playback
from motionmodel.scene.settings import TrackSettings
from motionmodel.scene.studies import Studies
from motionmodel.scene.tracked_cine import TrackedCine, TrackedInputs, store_result
from motionmodel.translation import tr as _

_STRUCTURES = {"landmarks", "segmentation"}
_MOTION = {*_STRUCTURES, "segment", "target", "horizon_ms", "corrections", "image", "second_image"}


def log_problem(message: InputError | str) -> None:
    """What happens with no panel to tell. The message can name a patient, so it stays out of the log."""
    logging.getLogger(__name__).warning("Motion Track could not use an annotation or restore its result.")


class Session:
    """Get the scene's one session from ``current``. Its views show the motion, or one input, or are the user's.

    Attributes:
        changed: Told of every change but a new frame.
        frame_changed: Told when the image that is shown has stepped.
        restored: Told when a scene has been closed or opened, or an earlier result loaded.
        on_problem: Told of bad input that came from the views, where no caller could catch it.
        on_drag: Told the index and the new LPS position of a moving landmark that the user has dragged.
        playback: The motion that was last shown.
        away: While the user is in another module, nothing here takes the views.
    """

    def __init__(self) -> None:
        self.settings = TrackSettings()
        self.changed, self.frame_changed, self.restored = Listeners(), Listeners(), Listeners()
        self.on_problem: Callable[[InputError | str], None] = log_problem
        self.on_drag: Callable[[int, np.ndarray], None] = self.correct
        self.annotator = Annotator(
            self.settings, lambda: self.shown, self.structures_changed, lambda message: self.on_problem(message)
        )
        self.studies, self.views = Studies(self.settings), BorrowedViews()
        self.playback: Playback | None = None
        self.away = self.lent = self._stale = self._holding = False
        self._image: ImageView | None = None
        self._clock, self._node_count = Clock(self._show_frame, self.frame_changed.notify), 0
        self._result_before: Any = None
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
        self._catch_up()
        return self.studies.tracked

    @property
    def showing_motion(self) -> bool:
        return self.playback is not None and self.settings.showing_motion

    @property
    def shown(self) -> Any:
        """The acquired image that the user sees, and so draws on: for a result, its cine."""
        if not self.views.held:
            return views.users_volume()
        if self.showing_motion and self.playback:
            return self.playback.study.cine_node or self.playback.study.acquired_volume
        return self._image and self._image.node

    @property
    def player(self) -> Any:
        """The node whose sequence browser steps what Motion Track shows."""
        return self.playback.study.player if self.playback and self.showing_motion else self._image and self._image.node

    def choose(self, **choices: Any) -> None:
        """Change settings, by their names in ``TrackSettings``, and everything that depends on them."""
        if "cine" in choices and choices["cine"] is not self.settings.cine:
            self.settings.interval_s = 0.0
        if choices.get("segment"):
            self.settings.target = ""
        for name, value in choices.items():
            setattr(self.settings, name, value)
        if choices.keys() & _STRUCTURES:
            self.annotator.watch()
        self._stale |= bool(choices.keys() & _MOTION)
        self._redraw(arrange=bool(choices.keys() & {"layout", "target", "segment", "follow_target", "zoomed"}))

    def accept(self, result: TrackedMotion, inputs: TrackedInputs) -> None:
        """Keep a new result in the scene, in place of any other. ``show_motion`` then shows it."""
        self._close()
        store_result(self.settings, result, inputs)
        self.settings.showing_motion = self.settings.showing_phases = False
        self.changed.notify()

    def accept_phases(self, model: PatientModel) -> None:
        """Keep the model of the chosen 3D images, so that they play without a cine."""
        self.studies.keep_phase_model(model)
        self.changed.notify()

    def open_result(self, anatomy: BodyMasks | None = None) -> None:
        """Make the nodes that show the scene's motion, unless they exist. ``anatomy`` saves finding it."""
        self.studies.open()
        self._catch_up()
        study = self.studies.played()
        if self.playback is not None and self.playback.study is not study:
            self._remove_playback()
        if self.playback is None and study is not None:
            anatomy = self.studies.anatomy(study.model, anatomy)
            self.playback = Playback(study, self.settings, self.views, anatomy, lambda *drag: self.on_drag(*drag))

    def make_room(self) -> None:
        """Take the layout of the motion ahead of ``show_motion``, which is then quicker. New views are slow to make."""
        if self.playback is not None and not (self.away or self.lent):
            self.views.take(layout_for(self.playback.study, self.settings.layout))

    def show_motion(self, phases: bool = False) -> None:
        """Show the tracked cine. With ``phases``, or without a cine, show the motion of the 3D images."""
        self.settings.showing_phases = phases
        self.open_result()
        if self.playback is not None:
            self.settings.showing_motion = True
            self._redraw(arrange=True)

    def show_target(self) -> None:
        self.show_structure(target_of(self.settings))

    def show_structure(self, structure: Structure | None, drawn: bool = True) -> None:
        """Show the image that it was drawn on, through its middle. With None, the best image to draw on."""
        settings, place = self.settings, structure and structure.drawn.place
        image = (place and node_at(place)) or settings.image or settings.cine
        if image is not None:
            middle = middle_of(settings, structure) if structure else None
            self.show_image(image, middle, "" if drawn or not structure else structure.drawn.id)
            if place and image is node_at(place):
                go_to_frame(image, place.frame)

    def show_image(self, node: Any, point: np.ndarray | None = None, without: str = "") -> None:
        """Show an input by itself: a cine in its own plane, or a volume in three, through an LPS ``point``.

        ``without`` is the ID of a segment to leave out.
        """
        image = ImageView(node, self.views, point, without)
        pause(self.player)
        self.settings.showing_motion, self._image = False, image
        self._redraw(arrange=True)

    def show_all_structures(self) -> None:
        """Undo the ``without`` of ``show_image``."""
        if self._image is not None:
            self._image.without = ""
        self.structures_changed()

    def enter(self) -> None:
        """Take the views, if there is anything to show in them."""
        self.away = self.lent = False
        if self.settings.showing_motion:
            self.open_result()
        self._redraw(arrange=True)

    def leave(self) -> None:
        """Give the user their views back, at the frame or phase on which the target was drawn."""
        self.away = True
        self.annotator.stop()
        if not self.views.held:
            return
        pause(self.player)
        with one_render():
            self._give_back()
            target = target_of(self.settings)
            if (place := target and target.drawn.place) and (image := node_at(place)):
                go_to_frame(image, place.frame)
            if self.playback is not None:
                self._clock.follow(self.playback.study.player)
                self.playback.show_frame()

    def lend_views(self) -> None:
        """Draw nothing, of the motion or of the user's own, in views that show something else until ``enter``."""
        self.lent = True
        if self.playback is not None:
            self.playback.hide()
        self.views.show_only({})

    def refit(self) -> None:
        """Catch up with what the user has done to the views. Call this now and then."""
        if self.lent or not self.views.held:
            return
        if self.views.displaced:
            self._give_back()
            self.changed.notify()
            return
        self.views.aim.refit()
        if self.showing_motion and self.playback:
            self.playback.put_volumes()
            self.playback.display.map.size_legend()
        elif self._image and self.views.layout == self._image.layout:
            self._image.put_volumes()
        if self._node_count != slicer.mrmlScene.GetNumberOfNodes():
            self._show_annotations()

    def correct(self, landmark: int, position: np.ndarray, questioned: bool = False) -> None:
        """Say where a landmark really is in the frame that is shown, in LPS. The model follows."""
        if (study := self.study) is not None:
            study.correct(landmark, frame_of(study.cine_node), position, questioned)
            self.structures_changed()

    def allow_dragging(self, allowed: bool) -> None:
        """Let the user drag the moving landmarks, each drag being a correction. Only the present can be corrected."""
        if self.playback is not None:
            self.playback.allow_dragging(allowed)
            if allowed and self.settings.horizon_ms:
                self.choose(horizon_ms=0.0)

    def show_observations(self, shown: bool, alone: bool = False) -> None:
        """Draw where the user saw the landmarks in each frame. ``alone`` hides the result's own meanwhile."""
        if self.playback is not None:
            self.playback.show_observations(shown, alone)

    def _catch_up(self) -> None:
        if self._stale:
            self._stale = False
            self.studies.update()
            if self.playback is not None and not self.studies.holds(self.playback.study):
                self._remove_playback()
            if self.playback is not None:
                self.playback.set_structures()

    def _redraw(self, arrange: bool = False) -> None:
        with one_render():
            if not (self.away or self.lent) and (arrange or self.views.held):
                if self.showing_motion:
                    self._catch_up()
                self._draw(arrange)
        self.changed.notify()

    def _draw(self, arrange: bool) -> None:
        if self.playback and self.showing_motion:
            if arrange or not self.playback.in_views:
                self.playback.arrange()
                self._clock.follow(self.player)
            self.playback.set_layers()
        elif self._image and in_scene(self._image.node):
            if self.playback and self.playback.in_views:
                self.playback.hide()
            if arrange or self.views.layout != self._image.layout:
                self._image.arrange()
                self._clock.follow(self.player)
        else:
            self._give_back()
            return
        self._show_annotations()

    def _show_annotations(self) -> None:
        """An input has what was drawn on the frame that it shows. The motion has nothing of the user's."""
        self._node_count = slicer.mrmlScene.GetNumberOfNodes()
        if self.showing_motion or self._image is None or self.views.layout != self._image.layout:
            self.views.show_only({self.settings.landmarks: ()} if self.annotator.tool == "landmark" else {})
            return
        node, target, said = self._image.node, target_of(self.settings), ""
        drawn = self.annotator.drawn_on(node)
        drawn[self.settings.segmentation] = [
            own for own in drawn[self.settings.segmentation] if own != self._image.without
        ]
        self.views.show_only(drawn)
        place = target and target.drawn.place
        if target and place and place.key == key_of(node) and place.frame != frame_of(node):
            said = _("{name} is drawn on {image}").format(name=target.name, image=describe_frame(node, place.frame))
        self._image.show_frame(said)

    def _give_back(self) -> None:
        if self.playback is not None:
            self.playback.hide()
        self.views.give_back()

    def structures_changed(self) -> None:
        self._stale = True
        if not slicer.mrmlScene.IsBatchProcessing():
            self._redraw()

    def _show_frame(self, node: Any) -> None:
        if self.lent:
            return
        if self.views.held and not self.showing_motion:
            self._show_annotations()
            return
        self._catch_up()
        if self.playback is not None:
            self.playback.show_frame()

    def _remove_playback(self) -> None:
        playback, self.playback = self.playback, None
        if playback is not None:
            self._clock.stop()
            pause(playback.study.player)
            playback.remove()

    def _close(self) -> None:
        self._remove_playback()
        self.studies.close()

    def _let_go(self, *_event: Any) -> None:
        self._holding, self._result_before = False, (self.settings.result, self.settings.phase_model)
        self.annotator.stop()
        self._clock.stop()
        self._close()
        self.views.give_back()

    def _restore(self, *_event: Any) -> None:
        """Take up the scene, once closing or opening it is over."""
        if slicer.mrmlScene.IsBatchProcessing():
            return
        if self._holding:
            if self._stale and not self.away:
                self._redraw()
            return
        self._holding, self.lent = True, False
        layouts.register_layouts()
        upgrade.from_first_release(self.settings)
        self.views.give_back()
        self.annotator.watch()
        if self._image and not in_scene(self._image.node):
            self._image = None
        try:
            self.open_result()
        except InputError as error:
            self.on_problem(error)
        if self.showing_motion and self._result_before != (self.settings.result, self.settings.phase_model):
            self.away = False  # Whoever opens a result wants to see it.
        self._redraw(arrange=True)
        self.restored.notify()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _node_removed(self, scene: Any, _event: str, node: Any) -> None:
        if scene.IsClosing() or scene.IsImporting():
            return
        if self._image and node is self._image.node:
            self._image = None
        if node in self.studies.needed:
            self._close()
            self._redraw()
        elif self.playback and node in self.playback.display.nodes:
            self._remove_playback()  # It is made anew when it is next shown.
            self._redraw()
        elif not node.GetHideFromEditors() and node.GetSaveWithScene() and node.IsA("vtkMRMLDisplayableNode"):
            self.annotator.watch()
            self.structures_changed()


@functools.cache
def current() -> Session:
    return Session()
