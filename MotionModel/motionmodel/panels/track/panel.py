"""The panel's frame: the target, the player, the main button and the three steps."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import qt
import slicer

from motionmodel.errors import InputError
from motionmodel.panels import controls
from motionmodel.panels.host import Host
from motionmodel.panels.remedies import worded
from motionmodel.panels.tasks import TaskBar
from motionmodel.panels.track import desktop, next_action
from motionmodel.panels.track.decision_step import DecisionStep
from motionmodel.panels.track.motion_step import MotionStep
from motionmodel.panels.track.opening import open_paths
from motionmodel.panels.track.patient_step import PatientStep
from motionmodel.panels.track.player import Player
from motionmodel.panels.track.sections import Step
from motionmodel.scene import session
from motionmodel.scene.annotations.structures import structures, target_of
from motionmodel.scene.logic.tasks import Task
from motionmodel.scene.logic.track import TrackLogic
from motionmodel.scene.nodes.lifetime import Observations
from motionmodel.translation import tr as _
from motionmodel.workflows.messages import StageProgress

_REFIT_MS = 200
_REVEAL_MS = 60
_LEAST_HEIGHT_PX = 200


class TrackPanel:
    """``tabs`` holds each step and each section under its key."""

    def __init__(self, host: Host) -> None:
        self.host, self.session = host, session.current()
        self.widget = qt.QWidget()
        self._refresh_timer = controls.timer(self.widget, self._refresh, once=True)
        self._refit_timer = controls.timer(self.widget, self.session.refit)
        self._refit_timer.start(_REFIT_MS)
        self._reveal_timer = controls.timer(self.widget, self._scroll, once=True)

        self.tasks = TaskBar(host, lambda _busy: self._refresh_soon())
        self.logic = TrackLogic(self.tasks.run)
        self.steps: list[Step] = [kind(self) for kind in (PatientStep, MotionStep, DecisionStep)]
        self.tabs: dict[str, Any] = {tab.key: tab for step in self.steps for tab in (step, *step.sections.values())}
        self._front = self.steps[0]
        self._build()

        self.session.changed.append(self._refresh_soon)
        self.session.frame_changed.append(self._frame_changed)
        self.session.restored.append(self._turn_to_motion)
        self.session.on_problem = self._show_problem
        self._watching, scene = Observations(), slicer.mrmlScene
        self._watching.add(scene, scene.StartCloseEvent, self._scene_closing)
        interaction = slicer.app.applicationLogic().GetInteractionNode()
        self._watching.add(interaction, interaction.InteractionModeChangedEvent, lambda *_event: self._refresh_soon())
        self._turn_to_motion()
        self._refresh()

    def _build(self) -> None:
        guarded = self._front.guarded
        self.target = controls.ComboBox(
            _("The target: what the figures, the plot, the views and the report are about."),
            self._front.setter("target"),
        )
        self.window = controls.ComboBox(_("Slicer's window presets for CT."), guarded(self._window), desktop.WINDOWS)
        self.player = Player()
        self.header = controls.row(self.target.widget, self.player.widget, self.window.widget, stretch=1)
        self.target.widget.minimumContentsLength, self.window.widget.minimumContentsLength = 10, 5
        self.main_button = controls.main_button("", "", guarded(self._act))
        self.views_button = controls.button(
            _("Bring Motion Track's views back"), _("In place of the layout that you chose."), self.session.enter
        )
        self.notice = controls.notice()
        self.tab_widget = qt.QTabWidget()
        self.tab_widget.tabBar().expanding = self.tab_widget.documentMode = True
        for number, step in enumerate(self.steps, 1):
            page = qt.QScrollArea()
            page.widgetResizable, page.frameShape = True, qt.QFrame.NoFrame
            page.setWidget(step.widget)
            step.widget.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Preferred)  # Never wider than the page.
            self.tab_widget.addTab(page, f"{number}  {step.title}")
        self.tab_widget.connect("currentChanged(int)", guarded(self._step_chosen))
        # Otherwise Slicer's own panel would scroll, and take the main button out of sight.
        self.tab_widget.setSizePolicy(qt.QSizePolicy.Preferred, qt.QSizePolicy.Ignored)
        self.tab_widget.minimumHeight = _LEAST_HEIGHT_PX
        parts = (self.header, self.views_button, self.notice, self.tab_widget, self.main_button, self.tasks.widget)
        controls.column(self.widget, *parts, tall=self.tab_widget).setSpacing(4)

    def track(self) -> None:
        if self.session.settings.corrections and not self.host.confirm(
            _(
                "Tracking again replaces the present result and its corrections. To keep what they taught the model, "
                "first save the model under Save and export, and open it as the 3D image.\n\nTrack again?"
            )
        ):
            return
        self._front.start(self._then_play(self.logic.tracking()))

    def follow_phases(self) -> None:
        self._front.start(self._then_play(self.logic.following_phases()))

    def open_files(self, paths: Sequence[Path]) -> None:
        self.turn_to("Patient")
        self._front.start(open_paths(self.host, self.session, paths))

    def open_sample(self) -> None:
        from motionmodel.scene import sample

        self.turn_to("Patient")
        self.tasks.start(sample.loading())

    def turn_to(self, key: str) -> None:
        """Show a step, or a section within its step."""
        step = next(step for step in self.steps if key == step.key or key in step.sections)
        self.tab_widget.currentIndex = self.steps.index(step)
        step.unfold(key if key in step.sections else None)
        self._refresh()
        self.reveal(step.headers.get(key))

    def reveal(self, header: Any) -> None:
        """Scroll a section that has just been unfolded into sight, once it has its size. With None, go to the top."""
        self._revealed = self.tab_widget.currentWidget(), header
        self._reveal_timer.start(_REVEAL_MS)

    def enter(self) -> None:
        self.session.enter()
        self._front.enter()
        self._refresh_soon()

    def exit(self) -> None:
        self._front.leave()
        self.session.leave()

    def cleanup(self) -> None:
        self.tasks.stop()
        self.tabs["Live"].stop()
        self._front.leave()
        self._watching.clear()
        self._refit_timer.stop()
        self._refresh_timer.stop()
        self._reveal_timer.stop()
        self.session.changed.remove(self._refresh_soon)
        self.session.frame_changed.remove(self._frame_changed)
        self.session.restored.remove(self._turn_to_motion)
        self.session.on_problem, self.session.away = session.log_problem, False

    def _scroll(self) -> None:
        page, header = self._revealed
        top = header.mapTo(page.widget(), qt.QPoint(0, 0)).y() if header else 0
        page.verticalScrollBar().value = min(top, top + header.height - page.viewport().height) if header else 0

    def _act(self) -> None:
        actions: dict[str, Callable[[], None]] = {"track": self.track, "phases": self.follow_phases}
        if action := self._next_action():
            actions.get(action.key, lambda: self.turn_to(action.key))()

    def _next_action(self) -> next_action.Action | None:
        return next_action.choose(self.session, self._front.key)

    def _then_play(self, showing: Task) -> Task:
        controls.show_text(self.notice, "")
        self._front.leave()
        if (yield from showing):
            yield StageProgress(_("Preparing the views"), 0.0)
            self.turn_to("Motion")
            yield from self.logic.assessor.assessing()
            if self.session.showing_motion and self.session.views.held:
                self.player.follow(self.session.player)
                self.player.play()

    def _turn_to_motion(self) -> None:
        self.turn_to("Motion" if self.session.showing_motion else "Patient")

    def _window(self, preset: str) -> None:
        for volume in self._ct_volumes() if preset else ():
            desktop.apply_window(volume, preset)

    def _ct_volumes(self) -> list[Any]:
        image, playback = self.session.settings.image, self.session.playback
        if not desktop.IS_DESKTOP or image is None or image.GetImageData() is None:
            return []
        is_ct = image.GetImageData().GetScalarRange()[0] < -800 and not image.IsA("vtkMRMLVectorVolumeNode")
        return [image, *([playback.display.volume] if playback else [])] if is_ct else []

    def _scene_closing(self, *_event: Any) -> None:
        self.tasks.cancel()
        self._front.leave()
        self.logic.models.forget()
        controls.show_text(self.notice, "")

    def _show_problem(self, problem: InputError | str) -> None:
        controls.show_text(self.notice, worded(problem))

    def _step_chosen(self, index: int) -> None:
        controls.show_text(self.notice, "")
        self.session.annotator.stop()
        self._front.leave()
        self._front = self.steps[index]
        self._front.enter()

    def _frame_changed(self) -> None:
        self.player.refresh()
        if not self.session.away:
            self._front.frame_changed()

    def _refresh_soon(self) -> None:
        # Changes come in bursts, and from inside Slicer's own event handling.
        self._refresh_timer.start(0)

    def _refresh(self) -> None:
        work, assessor = self.session, self.logic.assessor
        if work.away:
            return
        assessor.check()
        is_painting = self.tabs["Decision"].brush.active or self.tabs["Patient"].structures.brush.active
        if self._front.key != "Patient" and not is_painting and not self.tasks.running and assessor.is_due:
            self.tasks.start(assessor.assessing())
        moving, target = [each for each in structures(work.settings) if each.moves], target_of(work.settings)
        self.target.show(target and target.name, {each.name: each.name for each in moving})
        self.target.paint([each.colour for each in moving])
        self.target.widget.setVisible(bool(moving))
        self.window.widget.setVisible(bool(self._ct_volumes()))
        self.player.follow(work.player)
        self.views_button.setVisible(work.player is not None and not work.views.held and not work.lent)
        action = None if self.tasks.running or is_painting else self._next_action()
        self.main_button.setVisible(action is not None)
        if action:
            self.main_button.text, self.main_button.toolTip = action.text, action.tip
        self._front.refresh()
