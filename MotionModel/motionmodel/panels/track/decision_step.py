"""The third step: from motion to a way of treating it."""

import qt

from motionmodel.panels import controls
from motionmodel.panels.remedies import worded
from motionmodel.panels.track import desktop
from motionmodel.panels.track.decision_beam import GateSection, HoldsSection, MarginsSection
from motionmodel.panels.track.decision_results import DoseSection, ReportSection
from motionmodel.panels.track.decision_volumes import ItvSection, PhasesSection
from motionmodel.panels.track.sections import Step
from motionmodel.scene.annotations.structures import structures, target_of
from motionmodel.translation import tr as _

_ADVICE = _("No motion has been measured yet. Open a cine or a 4D image under Patient, and press the button below.")


class DecisionStep(Step):
    key, title = "Decision", _("Decision")
    kinds = (MarginsSection, ItvSection, GateSection, HoldsSection, PhasesSection, DoseSection, ReportSection)

    def build(self) -> None:
        self.advice, self.organ_names = controls.label(), controls.Legend()
        self.organs = controls.ComboBox(
            _("Choose an organ at risk to add it, or to take it away."), self.guarded(self._toggle)
        )
        self._at_risk = controls.row(qt.QLabel(_("At risk:")), self.organ_names.widget, self.organs.widget, stretch=1)
        self.brush = desktop.Brush(self.guarded(self.leave))
        self._is_new = True
        self.add(self.advice, self._at_risk, self.brush.widget)

    def enter(self) -> None:
        if not self.session.showing_motion:
            self.session.show_motion()

    def leave(self) -> None:
        Step.leave(self)
        if self.brush.active:
            self.brush.stop()
            self.session.show_all_structures()
            self.session.show_motion(phases=True)

    def frame_changed(self) -> None:
        if self.brush.has_left_its_image:
            self.guarded(self.leave)()
        Step.frame_changed(self)

    def refresh(self) -> None:
        assessor, target = self.assessor, target_of(self.settings)
        if self._is_new:
            self.unfold(self.open.key if self.open else "Margins")
            self._is_new = False
        others = {s.name: s.colour for s in structures(self.settings) if s.is_contour and s.moves and s != target}
        organs = [name for name in assessor.chosen.organs if name in others]
        self.organ_names.show({name: others[name] for name in organs})
        offered = {
            name: (_("Remove {name}") if name in organs else _("Add {name}")).format(name=name) for name in others
        }
        self.organs.show("", {"": _("Change…") if organs else _("Add one…"), **offered})
        self._at_risk.setVisible(bool(others))
        controls.show_text(self.advice, self._advice())
        if self.session.playback is not None:
            self.session.playback.mark_stretches({"hold": assessor.holds})
        Step.refresh(self)

    def _advice(self) -> str:
        found, refusal = self.assessor.found, self.assessor.refusal
        if self.brush.active:
            return _("Correct the target's contour on this phase, and press Done.")
        if found is not None:
            return "" if found.motion else " ".join(map(worded, found.omissions))
        return worded(refusal) if refusal else "" if self.tasks.running else _ADVICE

    def _toggle(self, name: str) -> None:
        if name:
            self.assessor.chosen.organs = sorted(set(self.assessor.chosen.organs) ^ {name})
