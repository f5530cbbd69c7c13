"""The panel's frame: the Track button, the player, and the tabs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import qt
import slicer

from motionmodel.errors import InputError
from motionmodel.panels import controls
from motionmodel.panels.host import Host
from motionmodel.panels.remedies import worded
from motionmodel.panels.tasks import TaskBar
from motionmodel.panels.track.annotate_tab import AnnotateTab
from motionmodel.panels.track.correct_tab import CorrectTab
from motionmodel.panels.track.decide_tab import DecideTab
from motionmodel.panels.track.live_tab import LiveTab
from motionmodel.panels.track.load_tab import LoadTab
from motionmodel.panels.track.opening import open_paths
from motionmodel.panels.track.review_tab import ReviewTab
from motionmodel.panels.track.save_tab import SaveTab
from motionmodel.panels.track.score_tab import ScoreTab
from motionmodel.panels.track.tab import Tab
from motionmodel.scene import session
from motionmodel.scene.logic.tasks import Task
from motionmodel.scene.logic.track import TrackLogic
from motionmodel.scene.nodes.images import browser_of
from motionmodel.scene.nodes.lifetime import Observations

TABS: tuple[type[Tab], ...] = (LoadTab, AnnotateTab, ReviewTab, ScoreTab, CorrectTab, DecideTab, LiveTab, SaveTab)

_REFIT_MS = 200
_NARROW_TABS = (
    "QTabBar::tab { padding: 5px 6px; border: none; border-bottom: 3px solid transparent }"
    "QTabBar::tab:selected { background: palette(base); border-bottom-color: palette(highlight) }"
)


class TrackPanel:
    """``tabs`` holds each tab under its title."""

    def __init__(self, host: Host) -> None:
        self.host, self.session = host, session.current()
        self.widget = qt.QWidget()
        self._refresh_timer = controls.timer(self.widget, self._refresh, once=True)
        self._refit_timer = controls.timer(self.widget, self.session.refit)
        self._refit_timer.start(_REFIT_MS)

        self.tasks = TaskBar(host, lambda _busy: self._refresh_soon())
        self.logic = TrackLogic(self.tasks.run)
        self.tabs: dict[str, Any] = {kind.title: kind(host, self.session, self.tasks) for kind in TABS}
        self._front: Tab = self.tabs["Load"]
        self._browser: Any = None
        self._build()

        self.session.changed.append(self._refresh_soon)
        self.session.frame_changed.append(self._frame_changed)
        self.session.restored.append(self._turn_to_result)
        self.session.on_problem = self._show_problem
        self._watching, scene = Observations(), slicer.mrmlScene
        self._watching.add(scene, scene.StartCloseEvent, self._scene_closing)
        interaction = slicer.app.applicationLogic().GetInteractionNode()
        self._watching.add(interaction, interaction.InteractionModeChangedEvent, lambda *_: self._refresh_soon())
        self._refresh()
        self._turn_to_result()

    def _build(self) -> None:
        self.track_button = controls.main_button(
            "Track", "Follow the motion through every frame of the cine.", self._front.guarded(self.track)
        )
        self.notice = controls.notice()
        self.player, self.seeker = slicer.qMRMLSequenceBrowserPlayWidget(), slicer.qMRMLSequenceBrowserSeekWidget()
        self.player.RecordingControlsVisible = False
        self.tab_widget = qt.QTabWidget()
        self.tab_widget.styleSheet = _NARROW_TABS
        for title, tab in self.tabs.items():
            self.tab_widget.addTab(tab.widget, title)
        self.tab_widget.connect("currentChanged(int)", self._front.guarded(self._tab_chosen))
        for control in (self.player, self.seeker):
            control.setMRMLScene(slicer.mrmlScene)
        above = (self.track_button, self.tasks.widget, self.player, self.seeker, self.notice)
        controls.column(self.widget, *above, self.tab_widget, tall=self.tab_widget)

    def track(self) -> None:
        if self.session.settings.corrections and not self.host.confirm(
            "Tracking again replaces the present result and its corrections. To keep what they taught the model, "
            "first save the model under Save, and open it as the 3D image.\n\nTrack again?"
        ):
            return
        self._front.start(self._track_and_review())

    def open_files(self, paths: Sequence[Path]) -> None:
        self.turn_to("Load")
        self._front.start(open_paths(self.host, self.session, paths))

    def turn_to(self, title: str) -> None:
        self._refresh()
        self.tab_widget.currentIndex = list(self.tabs).index(title)

    def enter(self) -> None:
        self._refresh_soon()

    def exit(self) -> None:
        self.session.annotator.stop()
        self.session.allow_dragging(False)

    def cleanup(self) -> None:
        self.tasks.stop()
        self.tabs["Live"].stop()
        self._watching.clear()
        self._refit_timer.stop()
        self._refresh_timer.stop()
        self.session.changed.remove(self._refresh_soon)
        self.session.frame_changed.remove(self._frame_changed)
        self.session.restored.remove(self._turn_to_result)
        self.session.on_problem = session.log_problem

    def _track_and_review(self) -> Task:
        controls.show_text(self.notice, "")
        if (yield from self.logic.tracking()):
            self.turn_to("Review")

    def _turn_to_result(self) -> None:
        if self.session.showing_motion:
            self.turn_to("Review")

    def _scene_closing(self, *_: Any) -> None:
        self.tasks.cancel()
        self.logic.models.forget()
        controls.show_text(self.notice, "")

    def _show_problem(self, problem: InputError | str) -> None:
        controls.show_text(self.notice, worded(problem))

    def _tab_chosen(self, index: int) -> None:
        controls.show_text(self.notice, "")
        self.session.annotator.stop()
        self._front.leave()
        self._front = list(self.tabs.values())[index]
        self._front.enter()

    def _frame_changed(self) -> None:
        if self.session.playback is not None or not self._front.needs_result:
            self._front.frame_changed()

    def _refresh_soon(self) -> None:
        # Changes come in bursts, and from inside Slicer's own event handling.
        self._refresh_timer.start(0)

    def _refresh(self) -> None:
        has_result = self.session.playback is not None
        if self._front.needs_result and not (has_result and self.session.showing_motion):
            self.tab_widget.currentIndex = 0
        for index, tab in enumerate(self.tabs.values()):
            self.tab_widget.setTabEnabled(index, has_result or not tab.needs_result)
        self.track_button.setVisible(not self.tasks.running)
        self.track_button.enabled = self.session.settings.cine is not None
        if (browser := browser_of(self.session.shown)) is not self._browser:
            self._browser = browser
            self.player.setMRMLSequenceBrowserNode(browser)
            self.seeker.setMRMLSequenceBrowserNode(browser)
        inputs = (self.session.settings.cine, self.session.settings.image)
        for control in (self.player, self.seeker):
            control.setVisible(any(map(browser_of, (self.session.shown, *inputs))))
        self._front.refresh()
