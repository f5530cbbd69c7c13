"""Where the artefacts of a sorted 4D image come from."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from motionmodel.clinical.gating import Gater
from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.imaging import Volume, figures
from motionmodel.imaging.figures import BLUE, GREEN, GREY, ORANGE, Chart, Curve, Picture, Showing, Strokes, outline
from motionmodel.lessons.lesson import Lesson, QuizAnswer, Slider, Switch
from motionmodel.lessons.patient import CT_WINDOW, PERIOD_S, close_up, lung_patient, true_tumour
from motionmodel.phantom import Breath, breathing
from motionmodel.reconstruction.sorting import phase_gap
from motionmodel.translation import tr as _

_SLABS = 8
_SLAB_ROWS = 20
_FRAMES_PER_SLAB = 30
_TIMES_S = 0.2 * np.arange((_SLABS + 2) * _FRAMES_PER_SLAB)
"""The breathing is also recorded for one slab's time before and after the scan."""
_FRAMES = _FRAMES_PER_SLAB + np.arange(_SLABS * _FRAMES_PER_SLAB).reshape(_SLABS, -1)
_SCANS = range(1, 21)


@dataclass(frozen=True, eq=False)
class _Scan:
    """For each instant: the breath, the diaphragm's descent, and the phase as a count of cycles from inhale."""

    breaths: list[Breath]
    descents_mm: np.ndarray
    phases: np.ndarray

    def _gaps(self, percent: float) -> np.ndarray:
        return phase_gap(self.phases, np.array(percent / 100))

    def usual(self, percent: float) -> Breath:
        """The patient's mean breath at a phase."""
        near = np.flatnonzero(self._gaps(percent) < 0.03)
        return Breath(*np.mean([(self.breaths[n].depth, self.breaths[n].hysteresis) for n in near], axis=0).tolist())

    def sort(self, percent: float, by: str) -> np.ndarray:
        """The instant that is chosen for each slab."""
        gaps = self._gaps(percent)
        if by == _("Amplitude"):
            usual, depths = self.usual(percent), np.array([breath.depth for breath in self.breaths])
            # Of two instants at one depth, the one on the right side of the breath is taken.
            gaps = np.abs(depths - usual.depth) + 0.2 * gaps
        return _FRAMES[np.arange(_SLABS), np.nanargmin(gaps[_FRAMES], axis=1)]

    def steps_mm(self, percent: float, by: str) -> np.ndarray:
        """How far the diaphragm jumps at each join."""
        return np.abs(np.diff(self.descents_mm[self.sort(percent, by)]))


class SortingLesson(Lesson):
    title = _("Where 4D artefacts come from")
    introduction = _(
        "A 4D-CT films one slab of the body for a breath or so, and then moves to the next. Each volume is "
        "stacked from slabs of different breaths. That is right only if those breaths were alike."
    )
    steps = (
        _("Set the irregularity to 0, and then raise it. Watch the dome and the tumour at the joins."),
        _("Press Play to go through the phases, and try other scans of the same patient."),
        _("Sort by amplitude. It mends most joins: in the plot, find the slab where it cannot."),
    )
    controls = (
        Slider("percent", _("Phase"), 0, 90, 10, 0, "%", _("Inhale is 0%, and exhale about 50%."), 100 / PERIOD_S),
        Slider(
            "irregularity", _("Irregularity"), 0, 2.5, 0.25, 2, "×", _("At 1, breaths differ in depth by about 15%.")
        ),
        Slider("number", _("Scan"), _SCANS[0], _SCANS[-1], 1, 1, "", _("The same patient, scanned again.")),
        Switch("by", _("Sort by"), (_("Phase"), _("Amplitude")), _("The share of the breath's time, or its depth.")),
    )
    question = _("With ordinary breathing and sorting by phase, which volume has the smallest artefacts?")
    options = (_("End-inhale (0%)"), _("Midway through breathing out (20%)"), _("End-exhale (50%)"))

    def __init__(self) -> None:
        self._patient = lung_patient()
        self._plane = close_up(self._patient, "coronal", (170, _SLABS * _SLAB_ROWS), 1.0, 25.0)
        size = (self._plane.size[0], _SLAB_ROWS, 1)
        self._slabs = [self._plane.cropped((0, n * _SLAB_ROWS, 0), size) for n in range(_SLABS)]
        self._scan = functools.lru_cache(32)(self._record)

    def _record(self, number: float, irregularity: float) -> _Scan:
        breaths = breathing(_TIMES_S, int(number), period_s=PERIOD_S, irregularity=irregularity)
        descents = self._patient.motion.amplitude_mm * np.array([breath.depth for breath in breaths])
        phases = Gater(TargetMotion.from_trace(_TIMES_S, np.outer(descents, (0, 0, -1)))).phases_percent
        return _Scan(breaths, descents, phases / 100)

    def show(self, percent: float, irregularity: float, number: float, by: str) -> Showing:
        patient, plane, scan = self._patient, self._plane, self._scan(number, irregularity)
        chosen, usual, steps = scan.sort(percent, by), scan.usual(percent), scan.steps_mm(percent, by)
        filmed = [(slab, scan.breaths[n]) for slab, n in zip(self._slabs, chosen, strict=True)]
        image = Volume(np.concatenate([patient.image(*each, 0.01).data for each in filmed], axis=1), plane)
        sources = np.concatenate([patient.unmove(slab.points(), breath) for slab, breath in filmed], axis=1)
        seen = outline(_("Tumour as sorted"), ORANGE, patient.tumour, plane, sources, 1.5)
        true = true_tumour(patient, plane, usual)
        ticks = figures.across(plane, 2, [slab.origin[2] + 0.5 for slab in self._slabs[1:]])
        ticks[:, 1] = ticks[:, 0] + (12, 0, 0)
        edges = np.append(_TIMES_S[_FRAMES[:, 0]], _TIMES_S[_FRAMES[-1, -1]])
        span = edges[0], edges[-1]
        level = -patient.motion.amplitude_mm * usual.depth
        curves = [
            *(Curve("", GREY, (edge, edge), (-40, 15), "dashes") for edge in edges[1:-1]),
            Curve(_("Breathing"), BLUE, _TIMES_S, -scan.descents_mm),
            Curve(_("Usual level at this phase"), GREEN, span, (level, level)),
            Curve(_("Chosen for each slab"), ORANGE, _TIMES_S[chosen], -scan.descents_mm[chosen], "dots"),
        ]
        areas = [(each.distance.data < 0).sum() for each in (seen, true)]
        return Showing(
            [
                Picture(_("Sorted"), image, CT_WINDOW, [Strokes(_("Joins between slabs"), BLUE, ticks), seen]),
                Picture(_("Truth"), patient.image(plane, usual, 0.01), CT_WINDOW, [true]),
            ],
            Chart(_("Slab after slab, from the top"), _("Time (s)"), _("Diaphragm (mm)"), span, (-40, 15), curves),
            {
                _("Jump at the joins"): _("{mean:.1f} mm on average, at worst {max:.1f}").format(
                    mean=steps.mean(), max=steps.max()
                ),
                _("Tumour's area in this slice"): _("{share:.0%} of the truth").format(share=areas[0] / areas[1]),
            },
        )

    def answer(self) -> QuizAnswer:
        def mean_step(percent: float, by: str) -> float:
            return float(np.mean([self._scan(number, 1).steps_mm(percent, by) for number in _SCANS]))

        steps = [mean_step(percent, _("Phase")) for percent in (0, 20, 50)]
        return QuizAnswer(
            int(np.argmin(steps)),
            _(
                "Over {} scans, the mean jump at a join is {:.1f} mm at inhale, {:.1f} mm midway and {:.1f} mm at "
                "exhale. Breaths differ in depth, but the body comes to rest in much the same place. Sorting by "
                "amplitude leaves {:.1f} mm at inhale, since a shallow breath never reaches the level that is asked "
                "for."
            ).format(len(_SCANS), *steps, mean_step(0, _("Amplitude"))),
        )
