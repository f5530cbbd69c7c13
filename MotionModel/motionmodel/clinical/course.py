"""Several fractions of one patient: trends, the errors that they show, and their summed dose."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from motionmodel.clinical import audit, tables, wording
from motionmodel.clinical.assessment import Assessment, Doses
from motionmodel.clinical.breathing_tables import axis_headings, signs
from motionmodel.clinical.case import Case, Choices
from motionmodel.clinical.colours import colours
from motionmodel.clinical.dose import dvhs, summed_dvhs
from motionmodel.clinical.margins import van_herk
from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.errors import InputError
from motionmodel.imaging.shapes import Shape, union
from motionmodel.io.pages import Cell, Table, render, said_once, sentences
from motionmodel.motion import TrackedMotion
from motionmodel.progress import Progress, part_of, silent

_TEMPLATE = Path(__file__).with_name("course.html")
_FEW_FRACTIONS = 5


def _case_for(first: Case, result: TrackedMotion) -> Case:
    """With one model, every fraction follows the first's contours. A cine alone brings those drawn on it."""
    ours, theirs = first.model.reference, result.model.reference
    if ours.source.patient and theirs.source.patient and ours.source.patient != theirs.source.patient:
        raise InputError(f"{theirs.source.name} is of another patient than {ours.source.name}.")
    if not (first.model.is_3d or result.model.is_3d):
        return replace(first, model=result.model, result=result, landmarks=result.landmarks, rois=result.rois, drawn={})
    if not ours.equals(theirs):
        cause = f"{theirs.source.name} was tracked with another model than {ours.source.name}."
        raise InputError(cause, "track every fraction with the model of the planning images")
    return replace(first, model=result.model, result=result, drawn=first.drawn_on)


@dataclass(frozen=True, eq=False, repr=False)
class Course:
    """``fractions`` are in the order that they were given."""

    fractions: Sequence[Assessment]
    choices: Choices

    @classmethod
    def of(cls, first: Case, later: Sequence[TrackedMotion], choices: Choices, progress: Progress = silent) -> Course:
        cases, fractions = [first, *(_case_for(first, result) for result in later)], list[Assessment]()
        for number, case in enumerate(cases):
            name = (case.result or case).model.reference.source.name
            if any(
                case.result and np.array_equal(case.result.states.coefficients, r.states.coefficients)
                for r in later[number:]
            ):
                raise InputError(f"{name} is given twice.", "give each fraction once")
            try:
                found = Assessment(case, None, part_of(progress, "Assessing the fractions", number, len(cases)))
                found.target.require_scale()
            except InputError as error:
                raise error.about(name) from None
            if found.result is None:
                raise InputError(f"{name} holds no usable cine, which each fraction of a course needs.", "leave it out")
            fractions.append(found)
        if len({found.target.measured.axes.tobytes() for found in fractions}) > 1:
            raise InputError("The fractions did not measure the same directions.", "give cines of the same planes")
        return cls(fractions, choices)

    @property
    def first(self) -> Assessment:
        return self.fractions[0]

    @cached_property
    def _mid_position(self) -> np.ndarray | None:
        """Of the phases, if they tell it."""
        phases, shifts = self.first.phases, self.first.target.phase_shifts
        is_own = phases and phases.cycle.time_shares(phases.included) is not None
        return phases.weights @ shifts if phases and is_own and shifts is not None else None

    @cached_property
    def offsets_mm(self) -> np.ndarray:
        """(fractions, 3) the target's mean position, from the phases' mid-position or else from where it was drawn."""
        motions, middle = [found.target for found in self.fractions], self._mid_position
        return np.array([m.measured.only(m.mean_shift() - (m.planned if middle is None else middle)) for m in motions])

    @property
    def systematic_mm(self) -> np.ndarray:
        """(3,) the signed mean of ``offsets_mm``. Its size is this patient's Σ."""
        return self.offsets_mm.mean(axis=0)

    @property
    def between_mm(self) -> np.ndarray:
        """(3,) σ from one fraction to the next."""
        return self.offsets_mm.std(axis=0, ddof=1)

    @property
    def within_mm(self) -> np.ndarray:
        """(3,) σ of breathing: the RMS of each fraction's."""
        return np.sqrt(np.mean([found.target.deviation() ** 2 for found in self.fractions], axis=0))

    @cached_property
    def itv(self) -> Shape | None:
        """Everywhere that the target went, if all fractions share a reference."""
        own = [found.itvs[-1] for found in self.fractions if found.itvs]
        if not (own and self.first.case.model.is_3d):
            return None
        return union("ITV course", own, own[0].grid_around(np.concatenate([shape.grid.corners for shape in own]), 0.0))

    @cached_property
    def doses(self) -> Doses | None:
        """The whole plan's dose, in equal parts over these fractions."""
        if (planned := self.first.case.dose) is None or (own := self.first.doses(self.choices.gate)) is None:
            return None
        beams = [found.beams(self.choices.gate) for found in self.fractions]
        ways = [way for way in beams[0] if all(way in each for each in beams)]
        followed = [{m.name: m for m in (found.target, *found.organs)} for found in self.fractions]
        structures = {}
        for name in (name for name in own.structures if all(name in each for each in followed)):
            deliveries = [(m[name], [beam[way] for way in ways]) for m, beam in zip(followed, beams, strict=True)]
            structures[name] = summed_dvhs(
                planned.dose, followed[0][name].shape or followed[0][name].outline, deliveries
            )
        return Doses(("Still reference", *ways), structures, own.planned)

    def _figures(self, found: Assessment) -> list[float]:
        motion, gate = found.target, self.choices.gate
        duty, dose = np.nan, found.case.dose
        with suppress(InputError):  # The flags say why.
            duty = found.gating(gate).duty_cycle
        d98 = dvhs(dose.dose, motion, [motion.ok])[1].dose_to(98) if dose else np.nan
        outside = found.escape.time_share if found.escape else np.nan
        return [motion.usual_mm, motion.worst_mm, motion.breaths.period_s or np.nan, 100 * duty, 100 * outside, d98]

    def _fractions_table(self) -> Table:
        figures = np.hstack([self.offsets_mm, [self._figures(found) for found in self.fractions]])
        numbers = np.arange(len(figures)) - (len(figures) - 1) / 2
        rows: list[list[Cell]] = [[str(number), *row] for number, row in enumerate(figures, 1)]
        rows += [["Mean", *figures.mean(axis=0)], ["Trend per fraction", *numbers @ figures / (numbers @ numbers)]]
        headings = [
            "Usual breath (mm)",
            "At worst (mm)",
            "Period (s)",
            "Duty cycle (%)",
            "Outside the ITV (%)",
            "D98 (Gy)",
        ]
        origin = "where it was drawn" if self._mid_position is None else "its mid-position in the phases"
        note = sentences(
            f"The mean position is the target's, from {origin}, after the set-up that you gave.",
            "Each cine has its own drawing, so a shift between days is not seen." * (not self.first.case.model.is_3d),
            "D98 is as if the whole plan were given with that fraction's free breathing." * bool(self.first.case.dose),
        )
        return Table("Fractions", ["Fraction", *axis_headings(self.first, "Mean"), *headings], rows, note)

    def _errors_table(self) -> Table:
        random = np.hypot(self.between_mm, self.within_mm)
        rows: list[list[Cell]] = [
            ["Mean error", *self.systematic_mm],
            ["Σ", *np.abs(self.systematic_mm)],
            ["σ between fractions", *self.between_mm],
            ["σ within fractions", *self.within_mm],
            ["σ in all", *random],
        ]
        note = "Σ is the size of this patient's own mean error; a population's Σ is the SD of such means over patients."
        if recipe := self.choices.recipe:
            errors = np.hypot(self.systematic_mm, recipe.systematic_mm), np.hypot(random, recipe.random_mm)
            rows.append(["Margin", *van_herk(*errors, recipe.penumbra_mm, recipe.beta)])
            note += (
                " The margin adds your own errors in quadrature, so they should hold only what the cines cannot show."
            )
        return Table("Errors that the fractions show", ["Error", *axis_headings(self.first)], rows, note, 2)

    @cached_property
    def tables(self) -> dict[str, Table]:
        made = {"fractions": self._fractions_table(), "course-errors": self._errors_table()}
        if self.doses and self.first.case.dose:
            table, count = tables.doses(self.first, self.doses), len(self.fractions)
            said = f"The whole plan's dose is shared equally among these {count} fractions."
            if (planned := self.first.case.dose.fractions) and planned > count:
                said += f" The plan has {planned}, so {count / planned:.0%} of each figure has been delivered."
            made["dose"] = replace(table, title="Estimated dose of the course", note=sentences(said, table.note))
        checks = [tables.registrations(found) for found in self.fractions]
        rows = [row for row in checks[0].rows if str(row[0]).startswith("Phase")]
        for number, table in enumerate(checks, 1):
            rows += [[f"{number}: {row[0]}", *row[1:]] for row in table.rows if str(row[0]).startswith("Frame")]
        return made | ({"registrations": replace(checks[0], rows=rows)} if rows else {})

    @property
    def flags(self) -> list[str]:
        """Each fraction's. One that all of them raise is said once."""
        raised: dict[str, list[str]] = defaultdict(list)
        for number, found in enumerate(self.fractions, 1):
            for flag in wording.flags(found, self.choices):
                raised[flag].append(str(number))
        count = len(self.fractions)
        said = [flag if len(own) == count else f"Fraction {', '.join(own)}: {flag}" for flag, own in raised.items()]
        return said + [f"With only {count} fractions, Σ, σ and the trends are rough."] * (count < _FEW_FRACTIONS)

    @property
    def _motions(self) -> list[TargetMotion]:
        return [found.target for found in self.fractions]

    @property
    def headline(self) -> dict[str, str]:
        said = {"Fractions": str(len(self.fractions))}
        if usual := [motion.usual_mm for motion in self._motions if not np.isnan(motion.usual_mm)]:
            said["Usual motion"] = f"{np.median(usual):.1f} mm"
        said["At worst"] = f"{max(motion.worst_mm for motion in self._motions):.1f} mm"
        said["Mean error"] = f"{np.linalg.norm(np.nan_to_num(self.systematic_mm)):.1f} mm"
        return said | {s.name: f"{s.size:.1f} {s.unit}" for s in (*self.first.volumes[:1], self.itv) if s}

    def html(self, patient: str | None = None, trail: audit.Audit | None = None) -> str:
        """As that of a ``Report``."""
        from motionmodel.clinical import pictures

        first, flags, motions = self.first, self.flags, self._motions
        usual, worst = np.array([(motion.usual_mm, motion.worst_mm) for motion in motions]).T
        shapes = [*first.volumes[:1], *first.itvs[:-1], self.itv, *first.planned] if self.itv else []
        drawn = {
            "trends": pictures.trends(self.offsets_mm, usual, worst, first.target.measured.axis_names),
            "anatomy": pictures.anatomy(first, shapes) if shapes else None,
            "dvh": pictures.histograms(self.doses, colours(first)) if self.doses else None,
        }
        said = {"patient": patient, "headline": self.headline, "flags": flags, "signs": signs(first)}
        facts = audit.facts(first, self.choices, trail, with_recording=False)
        return render(_TEMPLATE, said_once(self.tables, flags), drawn, **said, **facts)
