"""Trying gates, and comparing margins."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import qt

from motionmodel.clinical import tables
from motionmodel.clinical.assessment import Assessment, Plan
from motionmodel.clinical.case import Choices
from motionmodel.clinical.gating import Gate
from motionmodel.errors import InputError
from motionmodel.forecasting.forecaster import LONGEST_HORIZON_S
from motionmodel.panels import controls
from motionmodel.panels.remedies import worded
from motionmodel.panels.track.decide_page import DecidePage, Figures
from motionmodel.scene.display.treatment import GatePlot, add_structures
from motionmodel.scene.nodes.images import frame_of

_KINDS = {"amplitude": "Amplitude", "phase": "Phase", "boundary": "Share outside a boundary"}
_WINDOW_TIP = "Amplitude is 0% at the usual exhale and 100% at the usual inhale. Phase is 0% at inhale."


class GatePage(DecidePage):
    title = "Gate"

    def build(self) -> None:
        self.plot: GatePlot | None = None
        self.kind = controls.ComboBox("What turns the beam on.", self.setter("gate"), _KINDS)
        self.ends = [controls.slider(100, 1, "%", _WINDOW_TIP, self.guarded(self._move_end, end)) for end in (0, 1)]
        self.sliders = {
            name: controls.slider(most, step, unit, tip, self.setter(name))
            for name, most, step, unit, tip in (
                ("boundary_mm", 15, 0.5, "mm", "How far the boundary lies around the target at exhale."),
                ("outside_percent", 50, 1, "%", "The share of the target that may be outside it."),
                ("latency_ms", 1000 * LONGEST_HORIZON_S, 10, "ms", "From motion to the beam, for tracking too."),
            )
        }
        for slider in (*self.ends, *self.sliders.values()):
            slider.pageStep = 5 * slider.singleStep
        self.duty, self.residual, self.nearest = (controls.label(style="font-weight: bold") for _ in range(3))
        self.note = controls.label()
        captions = ("Gate by", "From", "To", "Boundary", "Outside", "Latency", "Duty cycle", "Residual", "Nearest")
        widgets = (self.kind.widget, *self.ends, *self.sliders.values(), self.duty, self.residual, self.nearest)
        self.form = controls.form(dict(zip(captions, widgets, strict=True)))
        self.layout.addLayout(self.form)
        self.add(self.note)
        self.layout.addStretch(1)

    def enter(self) -> None:
        DecidePage.enter(self)
        if self.found.result is not None and self.plot is None:
            self.plot = GatePlot(self.found.target)

    def leave(self) -> None:
        if self.plot is not None:
            if self.session.playback is not None:
                self.session.playback.plot.put_in_view()
            self.plot.remove()
        self.plot = None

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
        for widget, value in zip(self.ends, gate.limits, strict=True):
            controls.show_value(widget, value)
        for name, widget in self.sliders.items():
            controls.show_value(widget, getattr(gate, name))
        self._show_rows(self.ends, gate.kind != "boundary")
        self._show_rows([self.sliders["boundary_mm"], self.sliders["outside_percent"]], gate.kind == "boundary")
        self.sliders["latency_ms"].enabled = found.result is not None
        self.outline([])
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
            self.duty.text = self.residual.text = self.nearest.text = "–"
            beam_on, note = np.zeros_like(found.target.ok), worded(reason)
        else:
            beam_on, self.duty.text = gating.beam_on, f"{gating.duty_cycle:.0%}"
            self.residual.text = _millimetres(
                dict(zip(found.target.measured.axis_names, gating.residual_mm, strict=True))
            )
            self.nearest.text = _millimetres({name: gating.least(each) for name, each in found.clearances.items()})
            note = " ".join([note, found.target.measured.lack, *found.left_out])
        self.note.text = note
        if self.plot is not None:
            self.plot.put_in_view()
            self.plot.show_beam(beam_on)
        self.frame_changed()

    def frame_changed(self) -> None:
        if self.plot is not None:
            self.plot.show_frame(frame_of(self.settings.tracked_cine))


def _millimetres(figures: dict[str, float]) -> str:
    return ", ".join(f"{name} {mm:.1f} mm" for name, mm in figures.items() if not np.isnan(mm)) or "–"


class MarginsPage(DecidePage):
    title = "Margins"

    def build(self) -> None:
        self._planned: tuple[Assessment, Choices] | None = None
        self.plans: list[Plan] = []
        tips = {
            "systematic_mm": "The standard deviation of set-up, delineation and baseline errors, without breathing.",
            "random_mm": "The standard deviation of set-up from day to day, without breathing.",
        }
        self.errors = {
            name: [controls.number(0, 20, 1, "", tip, self.guarded(self._set_error, name, axis)) for axis in range(3)]
            for name, tip in tips.items()
        }
        self.fractions = controls.number(
            0, 99, 0, "", "With few, daily errors do not average out.", self.guarded(self._set_fractions)
        )
        self.fractions.specialValueText = "not given"
        self.penumbra = controls.number(
            0.5, 20, 1, "mm", "Its σ: 3.2 in water, about 6.4 in lung.", self.setter("penumbra_mm")
        )
        self.isodose = controls.number(
            50, 99, 0, "%", "The isodose that must cover the target.", self.setter("isodose_percent")
        )
        self.predict = controls.check_box(
            "Tracking forecasts",
            "Otherwise it aims at the last position seen.",
            self.guarded(lambda: setattr(self.chosen, "predict", self.predict.checked)),
        )
        self.figures, self.key = Figures(5), controls.label()
        self.keep_button = controls.button(
            "Add the ITVs and PTVs to the scene", "As a segmentation, on the reference image.", self.guarded(self._keep)
        )
        rows = {
            "Set-up (mm)": controls.row(*(qt.QLabel(name) for name in tables.AXIS_NAMES)),
            "Systematic, Σ": controls.row(*self.errors["systematic_mm"]),
            "Random, σ": controls.row(*self.errors["random_mm"]),
            "Fractions": controls.row(self.fractions, self.predict),
            "Penumbra, isodose": controls.row(self.penumbra, self.isodose),
        }
        self.layout.addLayout(controls.form(rows))
        self.layout.addWidget(self.figures.widget, 1)
        self.add(self.key, self.keep_button)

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
        self.predict.checked, self.predict.enabled = chosen.predict, found.result is not None
        choices = chosen.choices
        if self._planned != (found, choices):
            self._planned, self.plans = (found, choices), found.plans(choices)
        table = tables.options(found, choices, self.plans)
        self.figures.show(replace(table, note=" ".join([table.note, f"The gate is {choices.gate}.", *found.left_out])))
        self.key.text = self.outline([plan.ptv for plan in self.plans if plan.ptv])
        self.keep_button.enabled = bool(found.itvs)

    def _keep(self) -> None:
        found = self.found
        add_structures([*found.itvs, *filter(None, [found.occupancy, *(plan.ptv for plan in self.plans)])])
