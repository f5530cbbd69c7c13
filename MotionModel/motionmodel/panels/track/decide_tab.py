"""From motion to a decision: the frame around the pages for phases, ITV, gate, margins, dose and report."""

from typing import Any

import qt

from motionmodel.clinical import tables
from motionmodel.clinical.assessment import Assessment
from motionmodel.clinical.case import Case, likely_targets
from motionmodel.clinical.gating import Gate
from motionmodel.errors import InputError
from motionmodel.imaging import Series
from motionmodel.panels import controls
from motionmodel.panels.track.decide_beam import GatePage, MarginsPage
from motionmodel.panels.track.decide_page import DecidePage
from motionmodel.panels.track.decide_results import DosePage, ReportPage
from motionmodel.panels.track.decide_volumes import ItvPage, PhasesPage
from motionmodel.panels.track.tab import Tab
from motionmodel.progress import Progress
from motionmodel.scene import decisions
from motionmodel.scene.annotations.marks import read_marks, read_segments
from motionmodel.scene.display.treatment import Outlines
from motionmodel.scene.inputs import volume_nodes
from motionmodel.scene.logic.models import FittedModels
from motionmodel.scene.logic.tasks import InThread, Task

_PAGES: tuple[type[DecidePage], ...] = (PhasesPage, ItvPage, GatePage, MarginsPage, DosePage, ReportPage)
_ADVICE = (
    "Draw the target under Annotate. Then track a cine, or choose a 4D image under Load, and press Assess the motion."
)
_STALE = "The images, contours or corrections have changed. Press Assess the motion again."


class DecideTab(Tab):
    """``found`` is the assessment of the scene as it is now, or None: no figure outlives what it came from."""

    title = "Decide"

    def build(self) -> None:
        self.chosen, self.outlines = decisions.DecisionSettings(), Outlines()
        self.found: Assessment | None = None
        self._read_from: list[object] = []
        self._models = FittedModels()
        self.target = controls.ComboBox("What is to be treated.", self.guarded(lambda name: self.reassess(target=name)))
        self.organs = controls.ComboBox(
            "Choose an organ at risk to add it, or to take it away.", self.guarded(self._toggle)
        )
        self.assess_button = controls.button(
            "Assess the motion", "Work out the ITV, and prepare gating, margins and dose.", self.guarded(self.assess)
        )
        self.advice, self.organ_names = controls.label(_ADVICE), controls.label()
        self.pages: dict[str, Any] = {kind.title: kind(self) for kind in _PAGES}
        self.page_widget = qt.QTabWidget()
        for title, page in self.pages.items():
            self.page_widget.addTab(page.widget, title)
        self._front: DecidePage = self.pages["Phases"]
        self.page_widget.connect("currentChanged(int)", self.guarded(self._page_chosen))
        at_risk = controls.row(self.organ_names, self.organs.widget, stretch=0)
        self.layout.addLayout(controls.form({"Target": self.target.widget, "At risk": at_risk}))
        self.add(self.assess_button, self.advice)
        self.layout.addWidget(self.page_widget, 100)
        self.layout.addStretch(1)

    def enter(self) -> None:
        self._drop_if_stale()
        if self.found:
            self._front.enter()

    def leave(self) -> None:
        self._front.leave()
        self.outlines.show()

    def frame_changed(self) -> None:
        if self.found:
            self._front.frame_changed()

    def refresh(self) -> None:
        self._drop_if_stale()
        names, regions = self._names()
        self.target.show(self._target(), {name: name for name in names})
        organs = [name for name in self.chosen.organs if name in regions and name != self._target()]
        self.organ_names.text = ", ".join(organs) or "None"
        others = {name: f"{'Remove' if name in organs else 'Add'} {name}" for name in regions if name != self._target()}
        self.organs.show("", {"": "Change…", **others})
        self.organs.widget.enabled = bool(others)
        self.widget.enabled = not self.tasks.running
        for widget in (self.assess_button, self.advice):
            widget.setVisible(self.found is None)
        self.page_widget.setVisible(self.found is not None)
        if self.found:
            self._front.refresh()

    def turn_to(self, title: str) -> None:
        self.page_widget.currentIndex = list(self.pages).index(title)

    def assess(self) -> None:
        self.start(self.assessing())

    def reassess(self, **choices: Any) -> None:
        """Change settings that the slow work depends on, and do that again if it had been done."""
        for name, value in choices.items():
            setattr(self.chosen, name, value)
        if self.found:
            self.assess()

    def drop(self) -> None:
        """Forget the assessment, since what it came from is changing."""
        self.found, self.advice.text = None, _STALE if self._names()[0] else _ADVICE
        self.leave()

    def _names(self) -> tuple[list[str], list[str]]:
        """Of everything that can be the target, and of the regions among them."""
        regions = [segment.name for segment in read_segments(self.settings.segmentation)]
        return [*regions, *(mark.label for mark in read_marks(self.settings.landmarks))], regions

    def _target(self) -> str:
        names, regions = self._names()
        return self.chosen.target if self.chosen.target in names else next(iter(likely_targets(regions) or names), "")

    def _toggle(self, name: str) -> None:
        if name:
            self.reassess(organs=sorted(set(self.chosen.organs) ^ {name}))

    def _drop_if_stale(self) -> None:
        if self.found and decisions.fingerprint(self.session, self.chosen) != self._read_from:
            self.drop()

    def _page_chosen(self, index: int) -> None:
        self._front.leave()
        self._front = list(self.pages.values())[index]
        self.enter()

    def assessing(self) -> Task:
        self.chosen.target = self._target()
        model = yield from self._model()
        read, occupancy = decisions.read_case(self.session, self.chosen, model), self.chosen.occupancy_percent
        read_from = decisions.fingerprint(self.session, self.chosen)
        found = yield InThread("Assessing the motion", lambda progress: _prepared(read(), occupancy, progress))
        self._front.leave()
        self.found, self._read_from = None, read_from
        for index, page in enumerate(self.pages.values()):
            self.page_widget.setTabEnabled(index, page.suits(found))
        if not self._front.suits(found):
            self.turn_to(next(title for title, page in self.pages.items() if page.suits(found)))
        self.found = found
        if self.widget.visible:
            self.enter()

    def _model(self) -> Task:
        """That of the result, or the saved one, or else one fitted to the chosen phases."""
        images = decisions.phase_images(self.session)
        if model := decisions.known_model(self.session, decisions.study_for(self.session, images)):
            return model
        if images is None:
            raise InputError(
                "No motion has been measured, so there is no ITV, margin or dose. Track a cine through the target, or "
                "choose a 4D image, or an exhale and an inhale volume, under Load."
            )
        first_is_reference = len(volume_nodes(self.settings)) > 1
        volumes = [Series([image]) for image in images.images] if first_is_reference else [images]
        return (yield from self._models.of(volumes))


def _prepared(case: Case, occupancy_percent: float, progress: Progress) -> Assessment:
    """An assessment, with the slow part of checking its phases and of gating already done."""
    found = Assessment(case, occupancy_percent, progress)
    progress("Checking the phases", 0.0)
    tables.phases(found)
    tables.gates(found, Gate())
    return found
