"""Comparing the ways of treating, trying gates, and breath-holds."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import qt

from motionmodel.clinical import breathing_tables, tables
from motionmodel.clinical.assessment import Assessment, Plan
from motionmodel.clinical.case import Choices
from motionmodel.clinical.colours import colours
from motionmodel.clinical.gating import Gate
from motionmodel.errors import InputError
from motionmodel.forecasting.forecaster import LONGEST_HORIZON_S
from motionmodel.motion.measured import AXIS_NAMES
from motionmodel.panels import controls
from motionmodel.panels.remedies import worded
from motionmodel.panels.track.decision_section import DecisionSection, Figures
from motionmodel.panels.track.wording import tidied
from motionmodel.scene.display.treatment import add_structures
from motionmodel.scene.nodes.images import go_to_frame
from motionmodel.translation import tr as _

_KINDS = {"amplitude": _("Amplitude"), "phase": _("Phase"), "boundary": _("Share outside a boundary")}
_WINDOW_TIP = _("Amplitude is 0% at the usual exhale and 100% at the usual inhale. Phase is 0% at inhale.")
_MOST_MS = 1000 * LONGEST_HORIZON_S
_SLIDERS = {
    "boundary_mm": (_("Boundary"), 15, 0.5, "mm", _("How far the boundary lies around the planned target.")),
    "outside_percent": (_("Outside"), 50, 1, "%", _("The share of the target that may be outside it.")),
    "on_latency_ms": (_("Beam on after"), _MOST_MS, 10, "ms", _("From entering the gate until the beam is on.")),
    "off_latency_ms": (_("Beam off after"), _MOST_MS, 10, "ms", _("From leaving the gate until the beam is off.")),
}


def _millimetres(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {mm:.1f} mm" for name, mm in figures.items() if not np.isnan(mm)) or "–"


class GateSection(DecisionSection):
    key, title = "Gate", _("Gate")

    def build(self) -> None:
        DecisionSection.build(self)
        self.kind = controls.ComboBox(_("What turns the beam on."), self.setter("gate"), _KINDS)
        self.around = controls.ComboBox(_("Where the machine's boundary stays."), self.setter("around_phase"))
        self.ends = [controls.slider(100, 1, "%", _WINDOW_TIP, self.guarded(self._move_end, end)) for end in (0, 1)]
        self.sliders = {name: controls.slider(*look[1:], self.setter(name)) for name, look in _SLIDERS.items()}
        for slider in (*self.ends, *self.sliders.values()):
            slider.pageStep = 5 * slider.singleStep
        self.duty, self.residual, self.from_plan, self.nearest = (
            controls.emphasised(controls.label()) for _row in range(4)
        )
        self.note = controls.label()
        rows = {_("Gate by"): self.kind.widget, _("From"): self.ends[0], _("To"): self.ends[1]}
        rows |= {_("Around"): self.around.widget, **{_SLIDERS[name][0]: own for name, own in self.sliders.items()}}
        rows |= {_("Duty cycle"): self.duty, _("Residual"): self.residual, _("From the plan"): self.from_plan}
        self.form = controls.form(rows | {_("Nearest"): self.nearest})
        self.form.setVerticalSpacing(3)
        self.layout.addLayout(self.form)
        self.add(self.note)

    def leave(self) -> None:
        self.mark({"beam": None})

    def mark(self, stretches: dict[str, np.ndarray | None]) -> None:
        if self.session.playback is not None:
            self.session.playback.mark_stretches(stretches)

    def _move_end(self, end: int, percent: float) -> None:
        windows = self.chosen.windows
        window = windows[self.chosen.gate]
        window[end] = percent
        if self.chosen.gate == "amplitude" and window[0] > window[1]:
            window[1 - end] = percent
        self.chosen.windows = windows

    def refresh(self) -> None:
        found, gate = self.found, self.chosen.choices.gate
        self.kind.show(gate.kind)
        phases = {n: tidied(found.phases.label(n)) for n in range(len(found.phases))} if found.phases else {}
        self.around.show(gate.around_phase, {None: _("The contour as drawn"), **phases})
        for widget, value in zip(self.ends, gate.limits, strict=True):
            controls.show_value(widget, value)
        for name, widget in self.sliders.items():
            controls.show_value(widget, gate.latency_ms if getattr(gate, name) is None else getattr(gate, name))
        boundary, outside, *latencies = self.sliders.values()
        self._show_rows(self.ends, gate.kind != "boundary")
        self._show_rows([boundary, outside], gate.kind == "boundary")
        self._show_rows([self.around.widget], gate.kind == "boundary" and bool(phases))
        self._show_rows(latencies, found.result is not None)
        self._show_rows([self.nearest], bool(found.clearances))
        self._show_gating(gate)

    def _show_rows(self, fields: list[Any], visible: bool) -> None:
        for field in fields:
            field.setVisible(visible)
            self.form.labelForField(field).setVisible(visible)

    def _show_gating(self, gate: Gate) -> None:
        found = self.found
        try:
            gating, note = found.gating(gate), tables.gating_note(found, gate)
        except InputError as reason:
            self.duty.text = self.residual.text = self.from_plan.text = self.nearest.text = "–"
            beam_on, note = None, worded(reason)
        else:
            beam_on, self.duty.text = gating.beam_on, f"{gating.duty_cycle:.0%}"
            axes = found.target.measured.axis_names
            self.residual.text = _millimetres(dict(zip(axes, gating.residual_mm, strict=True)))
            self.from_plan.text = _millimetres({_("95% within"): gating.from_plan95_mm})
            self.nearest.text = _millimetres({name: gating.least(each) for name, each in found.clearances.items()})
            note = " ".join([note, found.target.measured.lack, *map(worded, found.omissions)])
        self.note.text = tidied(note)
        self.mark({"beam": beam_on})


class HoldsSection(DecisionSection):
    key, title = "Holds", _("Breath-holds")

    def build(self) -> None:
        DecisionSection.build(self)
        self.figures = Figures(on_clicked=self.guarded(self._go_to))
        self.add(self.figures.widget)

    def suits(self, found: Assessment) -> bool:
        return bool(found.holds)

    def refresh(self) -> None:
        self.figures.show(breathing_tables.holds(self.found), self.found)

    def _go_to(self, row: int) -> None:
        if (holds := self.found.holds) and row < len(holds):
            go_to_frame(self.session.player, int(holds.each[row].samples[0]))


class MarginsSection(DecisionSection):
    key, title = "Margins", _("Compare the options, and their margins")

    def build(self) -> None:
        DecisionSection.build(self)
        self._planned: tuple[Assessment, Choices] | None = None
        self.plans: list[Plan] = []
        tips = {
            "systematic_mm": _("The standard deviation of set-up, delineation and baseline errors, without breathing."),
            "random_mm": _("The standard deviation of set-up from day to day, without breathing."),
        }
        self.errors = {
            name: [controls.number(0, 20, 1, "mm", tip, self.guarded(self._set_error, name, n)) for n in range(3)]
            for name, tip in tips.items()
        }
        self.fractions = controls.number(
            0, 99, 0, "", _("With few, daily errors do not average out."), self.guarded(self._set_fractions)
        )
        self.fractions.specialValueText = _("not given")
        self.penumbra = controls.number(
            0.5, 20, 1, "mm", _("Its σ: 3.2 mm in water, about 6.4 mm in lung."), self.setter("penumbra_mm")
        )
        self.isodose = controls.number(
            50, 99, 0, "%", _("The isodose that must cover the target."), self.setter("isodose_percent")
        )
        self.latency = controls.number(
            0, _MOST_MS, 0, "ms", _("From the target's motion to the beam's response."), self.setter("latency_ms")
        )
        self.latency.singleStep = 10
        self.predict = controls.check_box(
            _("Forecast"),
            _("Tracking aims where the target will be. Otherwise it aims at the last position seen."),
            self.guarded(lambda: setattr(self.chosen, "predict", self.predict.checked)),
        )
        self.figures = Figures()
        self.keep_button = controls.button(
            _("Add the ITVs and PTVs to the scene"), _("As a segmentation, on the reference."), self.guarded(self._keep)
        )
        rows = {
            _("Set-up error"): controls.row(*(qt.QLabel(name) for name in AXIS_NAMES)),
            _("Systematic, Σ"): controls.row(*self.errors["systematic_mm"]),
            _("Random, σ"): controls.row(*self.errors["random_mm"]),
            _("Fractions"): self.fractions,
            _("Latency"): controls.row(self.latency, self.predict),
            _("Penumbra"): controls.row(self.penumbra, qt.QLabel(_("Isodose:")), self.isodose),
        }
        self.add(self.figures.table.widget, self.legend.widget)
        self.layout.addLayout(form := controls.form(rows))
        form.setVerticalSpacing(3)
        self.add(self.figures.widget, self.keep_button)

    def suits(self, found: Assessment) -> bool:
        return found.motion is not None and not found.scale_assumed

    def _set_error(self, name: str, axis: int, mm: float) -> None:
        errors = getattr(self.chosen, name)
        errors[axis] = mm
        setattr(self.chosen, name, errors)

    def _set_fractions(self, count: float) -> None:
        self.chosen.fractions = round(count)

    def refresh(self) -> None:
        found, chosen = self.found, self.chosen
        for name, boxes in self.errors.items():
            for box, value in zip(boxes, getattr(chosen, name), strict=True):
                controls.show_value(box, value)
        controls.show_value(self.fractions, chosen.fractions)
        controls.show_value(self.penumbra, chosen.penumbra_mm)
        controls.show_value(self.isodose, chosen.isodose_percent)
        controls.show_value(self.latency, chosen.latency_ms)
        self.predict.checked = chosen.predict
        self.predict.enabled = self.latency.enabled = found.result is not None
        choices = chosen.choices
        if self._planned != (found, choices):
            self._planned, self.plans = (found, choices), found.plans(choices)
        table = tables.options(found, choices, self.plans) if choices.recipe else tables.residuals(found, self.plans)
        notes = [table.note, _("The gate is {gate}.").format(gate=choices.gate), *map(worded, found.omissions)]
        self.figures.show(replace(table, note=" ".join(notes)), found, "PTV " * any(p.ptv for p in self.plans))
        self.outline([plan.ptv for plan in self.plans if plan.ptv] or found.itvs)
        self.keep_button.enabled = bool(found.itvs)

    def _keep(self) -> None:
        found = self.found
        shapes = [*found.itvs, *filter(None, [found.occupancy, *(plan.ptv for plan in self.plans)])]
        add_structures(shapes, colours(found))
