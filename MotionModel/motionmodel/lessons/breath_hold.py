"""Treating in breath-holds."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from motionmodel.clinical import margins
from motionmodel.clinical.holds import Holds, find_holds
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
from motionmodel.phantom import INHALE, Breath
from motionmodel.translation import tr as _

_TIMES_S = np.arange(0.0, 130.01, 0.5)
_STARTS_S = (11.0, 35.0, 59.0, 83.0, 107.0)
_HOLD_S, _REACHING_S = 14.0, 1.5
_HOLD_MM, _FREE_MM = 22.0, 14.0
_DIFFERENCES = np.array([0.3, -1.2, 1.3, -0.8, 0.4]) / 1.0025
"""Of each hold from their mean, with a standard deviation of 1."""
_RECIPE = margins.Recipe(systematic_mm=1.0, random_mm=1.0, fractions=5, penumbra_mm=6.4)


@dataclass(frozen=True, eq=False)
class _Session:
    breaths: list[Breath]
    holds: Holds
    margin_mm: float
    plan: Shape


class BreathHoldLesson(Lesson):
    title = _("Breath-holds")
    introduction = _(
        "In a deep breath-hold the tumour stands nearly still. But no two holds are alike, and the tumour sags "
        "towards the head within each. The plan is made on a scan in one more hold. Both PTVs also allow for set-up "
        "errors of 1 mm, over five fractions."
    )
    steps = (
        _("Press Play. The beam is on only in the holds."),
        _("Make the holds differ more. When is free breathing as good?"),
        _("Reset, and raise the sag instead."),
    )
    controls = (
        Slider("time_s", _("Time"), 0, 130, 0.5, 66, "s", per_second=4.0),
        Slider("differ_mm", _("Holds differ by"), 0, 5, 0.5, 1, "mm", _("The SD of the tumour's place between holds.")),
        Slider("sag_mm", _("Sag"), 0, 6, 0.5, 1, "mm", _("How far the tumour creeps within each hold.")),
    )
    question = _("From where the sliders start, which widens the head-to-foot margin more?")
    options = (_("Holds that differ by 2 mm more"), _("2 mm more sag in each hold"), _("Both about the same"))

    def __init__(self) -> None:
        self._patient = patient = lung_patient()
        self._plane = close_up(patient, "sagittal", (80, 100), 0.8, 14.0)
        self._free = free_breathing(_TIMES_S, patient, _FREE_MM)
        motion = TargetMotion.from_trace(_TIMES_S, tumour_shifts(patient, self._free), patient.tumour)
        self._itv_plan = margins.ptv(margins.with_itv(motion), _RECIPE, itv(motion))
        self._session = functools.lru_cache(8)(self._hold)
        self._section = functools.lru_cache(8)(functools.partial(section, plane=self._plane))

    def _hold(self, differ_mm: float, sag_mm: float) -> _Session:
        per_depth = -tumour_shifts(self._patient, [INHALE])[0, 2]
        depths = np.array([breath.depth for breath in self._free])
        for start, difference in zip(_STARTS_S, _DIFFERENCES, strict=True):
            knots = start + np.array([-_REACHING_S, 0, _HOLD_S, _HOLD_S + _REACHING_S])
            held_mm = _HOLD_MM + differ_mm * difference - sag_mm * np.interp(_TIMES_S, knots[1:3], (-0.5, 0.5))
            depths += (held_mm / per_depth - depths) * np.interp(_TIMES_S, knots, (0, 1, 1, 0))
        breaths = [Breath(float(depth)) for depth in depths]
        motion = TargetMotion.from_trace(_TIMES_S, tumour_shifts(self._patient, breaths), self._patient.tumour)
        holds = find_holds(motion)
        option = margins.in_holds(holds)
        return _Session(breaths, holds, option.margins(_RECIPE)[2], margins.ptv(option, _RECIPE, motion.outline))

    def show(self, time_s: float, differ_mm: float, sag_mm: float) -> Showing:
        session, now, name = (
            self._session(differ_mm, sag_mm),
            nearest(time_s, _TIMES_S),
            _("PTV (grey while the beam is off)"),
        )
        holds, during = session.holds, session.holds.during
        ways = {
            _("Free breathing"): (self._free[now], self._itv_plan, True),
            _("Breath-holds"): (session.breaths[now], session.plan, during[now]),
        }
        pictures = [
            Picture(
                title,
                self._patient.image(self._plane, breath, 0.01),
                CT_WINDOW,
                [
                    true_tumour(self._patient, self._plane, breath),
                    Outline(name if is_on else "", ORANGE if is_on else GREY, self._section(plan), width=3),
                ],
            )
            for title, (breath, plan, is_on) in ways.items()
        ]
        height = holds.motion.shifts[:, 2]
        curves = [
            Curve(_("True tumour"), GREEN, _TIMES_S, height),
            Curve(_("Beam on"), ORANGE, _TIMES_S[during], height[during], "dots"),
            Curve(_("Mean of the holds"), BLUE, _TIMES_S[[0, -1]], [height[during].mean()] * 2, "dashes"),
        ]
        return Showing(
            pictures,
            Chart(
                _("The tumour and the beam"),
                _("Time (s)"),
                _("Towards the head (mm)"),
                (0, 130),
                (-36, 12),
                curves,
                time_s,
            ),
            {
                _("Holds found"): _("{count}, of {seconds:.0f} s on average").format(
                    count=len(holds), seconds=np.mean([hold.length_s for hold in holds.each])
                ),
                _("Reproducibility"): _("{mm:.1f} mm (SD, S–I)").format(mm=holds.reproducibility_mm[2]),
                _("In holds"): _("margin {mm:.1f} mm, PTV {cc:.0f} cm³").format(
                    mm=session.margin_mm, cc=session.plan.size
                ),
                _("Free breathing"): _("PTV {cc:.0f} cm³, around the ITV").format(cc=self._itv_plan.size),
            },
        )

    def answer(self) -> QuizAnswer:
        start = self._session(1, 1).margin_mm
        differing, sagging = self._session(3, 1).margin_mm - start, self._session(1, 3).margin_mm - start
        return QuizAnswer(
            nearest(np.clip(sagging - differing, -1, 1), (-1, 1, 0)),
            _(
                "The margin starts at {start:.1f} mm. Holds that differ add {differing:.1f} mm, and the sag only "
                "{sagging:.1f} mm. The planning scan catches one hold, so its difference from the others repeats in "
                "every fraction. Sag only blurs the dose. So coach and measure the depth of each hold."
            ).format(start=start, differing=differing, sagging=sagging),
        )
