"""Everything that one case has to say about treating it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from motionmodel.clinical import margins
from motionmodel.clinical.case import Case, Choices
from motionmodel.clinical.clearance import clearances
from motionmodel.clinical.dose import Dvh, dvhs
from motionmodel.clinical.gating import Gate, Gater, Gating
from motionmodel.clinical.itv import Escape, escape, itv, occupancy_volume
from motionmodel.clinical.phases import PhaseReview, Phases
from motionmodel.clinical.target_motion import TargetMotion, require_breathing
from motionmodel.errors import InputError
from motionmodel.imaging import Landmarks, Roi
from motionmodel.imaging.shapes import Shape
from motionmodel.io.dicom.rt_series import check_same_space
from motionmodel.motion import TrackedMotion
from motionmodel.motion.measured import require_phases
from motionmodel.progress import Progress, silent


@dataclass(frozen=True, eq=False)
class Plan:
    """An option, with its PTV where there is a recipe and a contour to make one from."""

    option: margins.Option
    ptv: Shape | None = field(repr=False)


@dataclass(frozen=True, eq=False)
class Doses:
    """For each structure, the target first, a DVH for each of ``deliveries``."""

    deliveries: tuple[str, ...]
    structures: dict[str, list[Dvh]] = field(repr=False)

    @property
    def levels_gy(self) -> np.ndarray:
        """Doses at which to draw the curves."""
        return np.linspace(0, 1.02 * max(c.doses_gy[-1] for curves in self.structures.values() for c in curves), 500)


class Assessment:
    """Making one does the slow work. Gates and margins can then be tried quickly.

    Motion is that of the cine if there is one, and otherwise that of the phases.

    Attributes:
        result: The cine that is used, with the case's annotations.
        motion: The target's; None if nothing was drawn.
        itvs: From the phases, then from the cine, as far as there are such.
        left_out: Why each thing that might be expected is not there.
    """

    def __init__(self, case: Case, occupancy_percent: float | None = 95.0, progress: Progress = silent) -> None:
        self.case = case
        self.left_out: list[str] = []
        self.result = self._usable_cine()
        if case.dose:
            check_same_space(case.dose.dose.source, case.model.reference.source)
        if case.planning_itv:
            check_same_space(case.planning_itv.mask.source, case.model.reference.source)
        self.phases: Phases | None = None
        if case.model.has_measured_breath or case.excluded or case.edits or case.images:
            self.phases = Phases(case.model, case.images, case.excluded)
        region = case.target_region()
        self.review: PhaseReview | None = None
        if self.phases and region:
            # A contour drawn on the cine is flat, and still says much about the cine.
            with self._optional() if self.result and not case.edits else nullcontext():
                self.review = PhaseReview(self.phases, region, case.edits)
        progress("Following the target", 0.0)
        self.motion = self._target_motion(region)
        self._tracking: dict[tuple[float, bool], margins.Option] = {}

        self.itvs = [self.review.itv] if self.review else []
        self.planning_itv = Shape.of(case.planning_itv) if case.planning_itv else next(iter(self.itvs), None)
        self.occupancy: Shape | None = None
        self.escape: Escape | None = None
        if self.result and self.motion and self.motion.shape:
            self.itvs.append(replace(itv(self.motion, progress), name="ITV cine"))
            if occupancy_percent is not None:
                self.occupancy = occupancy_volume(self.motion, occupancy_percent, progress)
            if self.planning_itv:
                self.escape = escape(self.motion, self.planning_itv, progress)

        self.organs: list[TargetMotion] = []
        self.clearances: dict[str, np.ndarray] = {}
        for roi in case.organ_regions() if self.motion and self.motion.shape else ():
            progress(f"Following {roi.name}", 0.0)
            with self._optional():
                self.organs.append(self._follow(roi))
                self.clearances[roi.name] = clearances(self.target, self.organs[-1])

    @contextmanager
    def _optional(self) -> Iterator[None]:
        try:
            yield
        except InputError as reason:
            self.left_out += [str(reason)] * (str(reason) not in self.left_out)

    def _usable_cine(self) -> TrackedMotion | None:
        case = self.case
        if case.result is None:
            require_phases(case.model)
            return None
        with self._optional() if case.model.has_measured_breath else nullcontext():
            require_breathing(case.result)
            return replace(case.result, landmarks=case.landmarks, rois=tuple(case.rois))
        return None

    def _follow(self, drawn: Roi | Landmarks) -> TargetMotion:
        if self.result is not None:
            return TargetMotion.from_result(self.result, drawn.name if isinstance(drawn, Roi) else drawn.labels[0])
        assert self.phases is not None
        return self.review.motion if self.review and drawn is self.review.target else self.phases.motion(drawn)

    def _target_motion(self, region: Roi | None) -> TargetMotion | None:
        if region is not None or self.case.target is not None:
            return self._follow(region or self.case.named(self.case.target or ""))
        for label in self.case.landmarks.labels:
            with suppress(InputError):
                return self._follow(self.case.named(label))
        self.left_out.append(
            "There is no contour or landmark whose motion was measured, so there is no ITV, gate or margin. Draw the "
            "target where the images show it moving."
        )
        return None

    @property
    def target(self) -> TargetMotion:
        """``motion``, for what cannot do without it."""
        if self.motion is None:
            raise InputError(self.left_out[-1])
        return self.motion

    @property
    def volumes(self) -> list[Shape]:
        """The target and what was made of its motion, without the PTVs."""
        if self.motion is None or self.motion.shape is None:
            return []
        return [self.motion.outline, *self.itvs, *filter(None, [self.occupancy])]

    @cached_property
    def gater(self) -> Gater:
        return Gater(self.target)

    def gating(self, gate: Gate) -> Gating:
        """Phases have no timing, so they are gated without latency."""
        return self.gater(gate if self.result else replace(gate, latency_ms=0.0))

    def gate_problem(self, gate: Gate) -> str:
        """Why this gate cannot deliver a treatment, or nothing."""
        try:
            margins.with_gating(self.target, self.gating(gate))
        except InputError as reason:
            return str(reason)
        return ""

    def options(self, choices: Choices) -> list[margins.Option]:
        """Each way of treating that the data can speak for."""
        motion, key = self.target, (choices.gate.latency_ms, choices.predict)
        options = [*(margins.with_itv(motion, shape.name) for shape in self.itvs), margins.at_mid_position(motion)]
        with suppress(InputError):  # ``gate_problem`` says why.
            options.append(margins.with_gating(motion, self.gating(choices.gate)))
        if self.result:
            if key not in self._tracking:
                self._tracking[key] = margins.with_tracking(motion, *key)
            options.append(self._tracking[key])
        return options

    def plans(self, choices: Choices) -> list[Plan]:
        itvs, plans = {shape.name: shape for shape in self.itvs}, []
        for option in self.options(choices):
            volume = None
            if choices.recipe and self.target.shape:
                with self._optional():
                    volume = margins.ptv(option, choices.recipe, itvs.get(option.name, self.target.outline))
            plans.append(Plan(option, volume))
        return plans

    def doses(self, gate: Gate, progress: Progress = silent) -> Doses | None:
        """The case's dose, if it has one: on the still reference, in free breathing, and with ``gate``."""
        if self.case.dose is None:
            return None
        dose, beams = self.case.dose.dose, {"Free breathing": self.target.ok}
        if not self.gate_problem(gate):
            beams["Gated"] = self.gating(gate).beam_on
        structures = {self.target.name: dvhs(dose, self.target, list(beams.values()), progress)}
        if structures[self.target.name][0].covered < 1:
            raise InputError(
                f"{dose.source.name} does not cover everywhere that {self.target.name!r} goes.",
                "give the dose that was planned on these images, on a larger grid if need be",
            )
        for organ in self.organs:
            with self._optional():
                structures[organ.name] = dvhs(dose, organ, list(beams.values()), progress)
        return Doses(("Still reference", *beams), structures)
