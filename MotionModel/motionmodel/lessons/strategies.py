"""An ITV against gating against tracking."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from motionmodel.clinical import margins
from motionmodel.clinical.gating import Gate, Gater, Gating
from motionmodel.clinical.itv import itv
from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.imaging.figures import BLUE, GREEN, GREY, ORANGE, Chart, Curve, Outline, Picture, Showing
from motionmodel.imaging.shapes import Shape
from motionmodel.lessons.lesson import Lesson, QuizAnswer, Slider, nearest
from motionmodel.lessons.patient import (
    CT_WINDOW,
    close_up,
    free_breathing,
    lung_patient,
    section,
    true_tumour,
    tumour_shifts,
)
from motionmodel.phantom import Breath
from motionmodel.translation import tr as _

_TIMES_S = np.arange(0.0, 40.01, 0.2)
_SHOWN_S = (10.0, 38.0)
_RECIPE = margins.Recipe(systematic_mm=1.0, random_mm=1.0, fractions=5, penumbra_mm=6.4)


@dataclass(frozen=True, eq=False)
class _Breathing:
    breaths: list[Breath]
    gater: Gater
    itv_plan: Shape


class StrategiesLesson(Lesson):
    title = _("ITV, gating or tracking")
    introduction = _(
        "There are three ways to hit a moving tumour: treat everywhere that it goes (the ITV), treat only "
        "near exhale (gating), or follow it (tracking). Each planning target volume (PTV) here also allows "
        "for set-up errors of 1 mm, systematic and random, over five fractions. The tumour's position is "
        "seen without error."
    )
    steps = (
        _("Press Play, and see how each plan keeps the tumour in its beam."),
        _("Narrow the gate. What is gained, and what does it cost?"),
        _("Bring the motion down to 5 mm. Is gating or tracking still worth the trouble?"),
    )
    controls = (
        Slider("time_s", _("Time"), *_SHOWN_S, 0.2, 15.6, "s", per_second=1.0),
        Slider("motion_mm", _("Tumour's motion"), 2, 25, 1, 15, "mm", _("Towards the feet, in a usual breath.")),
        Slider(
            "window", _("Gate"), 10, 100, 5, 30, "%", _("The beam is on within this share of a breath from exhale.")
        ),
        Slider("latency_ms", _("Latency"), 0, 1000, 50, 200, "ms", _("Tracking forecasts across it; gating does not.")),
    )
    question = _("The tumour moves 15 mm. How does tracking's PTV compare with the PTV around the ITV?")
    options = (_("About a tenth smaller"), _("About half the size"), _("About a fifth of the size"))

    def __init__(self) -> None:
        self._patient = lung_patient()
        self._plane = close_up(self._patient, "sagittal", (80, 100), 0.8, 10.0)
        self._breathing = functools.lru_cache(8)(self._breathe)
        self._gated, self._tracked = functools.lru_cache(8)(self._gate), functools.lru_cache(8)(self._track)
        self._section = functools.lru_cache(8)(functools.partial(section, plane=self._plane))

    def _breathe(self, motion_mm: float) -> _Breathing:
        breaths = free_breathing(_TIMES_S, self._patient, motion_mm)
        motion = TargetMotion.from_trace(_TIMES_S, tumour_shifts(self._patient, breaths), self._patient.tumour)
        return _Breathing(breaths, Gater(motion), margins.ptv(margins.with_itv(motion), _RECIPE, itv(motion)))

    def _gate(self, motion_mm: float, window: float, latency_ms: float) -> tuple[Shape, Gating]:
        gater = self._breathing(motion_mm).gater
        gating = gater(Gate("amplitude", (0, window), latency_ms=latency_ms))
        return margins.ptv(margins.with_gating(gater.motion, gating), _RECIPE, gater.motion.outline), gating

    def _track(self, motion_mm: float, latency_ms: float) -> tuple[Shape, np.ndarray]:
        """The plan, and how far its beam has been moved at each time."""
        motion = self._breathing(motion_mm).gater.motion
        errors = np.nan_to_num(margins.tracking_errors(motion, latency_ms))
        missed = np.column_stack([np.interp(_TIMES_S, _TIMES_S + latency_ms / 1000, error) for error in errors.T])
        return margins.ptv(margins.with_tracking(motion, latency_ms), _RECIPE, motion.outline), motion.shifts - missed

    def show(self, time_s: float, motion_mm: float, window: float, latency_ms: float) -> Showing:
        free, now = self._breathing(motion_mm), nearest(time_s, _TIMES_S)
        gated, gating = self._gated(motion_mm, window, latency_ms)
        tracked, aims = self._tracked(motion_mm, latency_ms)
        image = self._patient.image(self._plane, free.breaths[now], 0.01)
        tumour, name = true_tumour(self._patient, self._plane, free.breaths[now]), _("PTV (grey while the beam is off)")
        on = (name, ORANGE) if gating.beam_on[now] else ("", GREY)
        beams = {
            _("ITV"): Outline(name, ORANGE, self._section(free.itv_plan), width=3),
            _("Gating"): Outline(*on, self._section(gated), width=3),
            _("Tracking"): Outline(name, ORANGE, self._section(tracked), aims[[now]], width=3),
        }
        height = free.gater.motion.shifts[:, 2]
        curves = [
            Curve(_("True tumour"), GREEN, _TIMES_S, height),
            Curve(_("Tracking's aim"), BLUE, _TIMES_S, aims[:, 2], "dashes"),
            Curve(_("Gated beam on"), ORANGE, _TIMES_S[gating.beam_on], height[gating.beam_on], "dots"),
        ]
        plans = zip(beams, (free.itv_plan, gated, tracked), (1, gating.duty_cycle, 1), strict=True)
        return Showing(
            [Picture(title, image, CT_WINDOW, [tumour, beam]) for title, beam in beams.items()],
            Chart(
                _("The tumour and the beam"),
                _("Time (s)"),
                _("Towards the head (mm)"),
                _SHOWN_S,
                (-35, 12),
                curves,
                time_s,
            ),
            {_("Tumour"): f"{free.gater.motion.outline.size:.0f} cm³"}
            | {
                title: _("PTV {size:.0f} cm³, beam on {duty:.0%} of the time").format(size=plan.size, duty=duty)
                for title, plan, duty in plans
            },
        )

    def answer(self) -> QuizAnswer:
        def sizes(motion_mm: float) -> tuple[float, float]:
            return self._breathing(motion_mm).itv_plan.size, self._tracked(motion_mm, 200)[0].size

        (free, tracked), small, (gated, gating) = sizes(15), sizes(5), self._gated(15, 30, 200)
        return QuizAnswer(
            nearest(1 - tracked / free, [0.1, 0.5, 0.8]),
            _(
                "The PTV is {free:.0f} cm³ around the ITV and {tracked:.0f} cm³ with tracking, which is {saving:.0%} "
                "smaller. Gating gives {size:.0f} cm³, but treatment takes {longer:.1f} times as long. With 5 mm of "
                "motion, tracking saves only {small_saving:.0%}. A real tracker's own error would add to its margin."
            ).format(
                free=free,
                tracked=tracked,
                saving=1 - tracked / free,
                size=gated.size,
                longer=1 / gating.duty_cycle,
                small_saving=1 - small[1] / small[0],
            ),
        )
