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
from motionmodel.clinical.dose import Dvh, dvhs, isodose, summed_dvhs
from motionmodel.clinical.gating import Gate, Gater, Gating
from motionmodel.clinical.holds import Holds, find_holds
from motionmodel.clinical.itv import Escape, escape, itv, occupancy_volume
from motionmodel.clinical.phases import PhaseReview, Phases
from motionmodel.clinical.registration_checks import RegistrationCheck, check_dvf
from motionmodel.clinical.sufficiency import require_breathing, require_most
from motionmodel.clinical.target_motion import TargetMotion, time_shares
from motionmodel.errors import InputError, Remedy, Wording, give
from motionmodel.imaging import Landmarks, Roi
from motionmodel.imaging.body import body_mask
from motionmodel.imaging.shapes import Shape
from motionmodel.io.dicom.rt_series import check_same_space
from motionmodel.motion import TrackedMotion
from motionmodel.motion.breathing import usual_extremes
from motionmodel.motion.lag import Lag, find_lag
from motionmodel.motion.measured import require_phases
from motionmodel.motion.provenance import BreathingTrace
from motionmodel.progress import Progress, silent
from motionmodel.tracking.trace_driven import with_hindsight

_WHOLE_CINE_FRAMES = 20


class _Plainly(Wording):
    def sentence(self, remedy: Remedy) -> str | None:
        return f"give {remedy.words.rstrip(',')}" if remedy.action == "give" else None


_PLAINLY = _Plainly()


@dataclass(frozen=True, eq=False)
class Plan:
    """An option, with its PTV where there is a recipe and a contour to make one from."""

    option: margins.Option
    ptv: Shape | None = field(repr=False)


@dataclass(frozen=True, eq=False)
class Doses:
    """For each structure, the target first, a DVH for each of ``deliveries``. ``planned`` are of the user's volumes."""

    deliveries: tuple[str, ...]
    structures: dict[str, list[Dvh]] = field(repr=False)
    planned: dict[str, Dvh] = field(default_factory=dict, repr=False)

    @property
    def levels_gy(self) -> np.ndarray:
        """Doses at which to draw the curves."""
        return np.linspace(0, 1.02 * max(c.doses_gy[-1] for curves in self.structures.values() for c in curves), 500)


class Assessment:
    """Making one does the slow work. Gates and margins can then be tried quickly.

    Motion is that of the cine if there is one, and otherwise that of the phases.

    Attributes:
        result: The cine or the trace that is used, with the case's annotations.
        motion: The target's; None if nothing was drawn.
        itvs: From the phases, then from the cine, as far as there are such.
        planned: The user's own ITV and PTV, and the prescription's isodose, as far as there are such.
        escapes: How the target leaves each of those, and the phases' ITV, in the cine and in the phases.
        omissions: Why each thing that might be expected is not there.
    """

    def __init__(self, case: Case, occupancy_percent: float | None = 95.0, progress: Progress = silent) -> None:
        self.case = case
        self.omissions: list[InputError] = []
        self.result = self._usable_cine()
        own = [roi for roi in (case.planning_itv, case.planning_ptv) if roi]
        for image in (*(roi.mask for roi in own), *([case.dose.dose] if case.dose else [])):
            check_same_space(image.source, case.model.reference.source)
        self.phases: Phases | None = None
        if case.model.has_measured_breath or case.excluded or case.edits or case.images:
            self.phases = self._usable_phases()
        region = case.target_region()
        self.review: PhaseReview | None = None
        if self.phases and region and not self.scale_assumed:
            # A contour drawn on the cine is flat, and still says much about the cine.
            with self._optional() if self.result and not case.edits else nullcontext():
                self.review = PhaseReview(self.phases, region, case.edits)
        progress("Following the target", 0.0)
        self.motion = self._target_motion(region)
        self.holds: Holds | None = find_holds(self.motion) if self.motion else None
        self._tracking: dict[tuple[float, bool], margins.Option] = {}

        self.itvs = [self.review.itv] if self.review else []
        self.occupancy: Shape | None = None
        self.planned = [Shape.of(roi) for roi in own]
        self.planning_itv = self.planned[0] if case.planning_itv else next(iter(self.itvs), None)
        self.escapes: list[Escape] = []
        self.organs: list[TargetMotion] = []
        self.clearances: dict[str, np.ndarray] = {}
        if self.motion:
            with self._optional():
                self.motion.require_scale()
                self.motion.require_durations()
        if self.motion and self.motion.shape and not self.scale_assumed:
            self._assess_volumes(occupancy_percent, progress)
        elif own and not self.scale_assumed:
            raise InputError(f"{own[0].name!r} can only be checked against a contour.", give("roi", "the target"))

    def _assess_volumes(self, occupancy_percent: float | None, progress: Progress) -> None:
        case, motion = self.case, self.target
        if self.result:
            self.itvs.append(replace(itv(motion, progress), name=f"ITV {self.recording}"))
            if occupancy_percent is not None:
                self.occupancy = occupancy_volume(motion, occupancy_percent, progress)
        if case.dose and not motion.outline.is_flat and (level_gy := self._prescription_gy()):
            self.planned.append(isodose(case.dose.dose, level_gy, self.itvs[-1]))
        against = dict.fromkeys(filter(None, [self.planning_itv, *self.itvs[: bool(self.review)], *self.planned]))
        pairs = [(motion, shape) for shape in against] if self.result else []
        pairs += [(self.review.motion, shape) for shape in self.planned] if self.review else []
        for pair in pairs:
            with self._optional():
                self.escapes.append(escape(*pair, progress))
        for roi in case.organ_regions():
            progress(f"Following {roi.name}", 0.0)
            with self._optional():
                self.organs.append(self._follow(roi))
                self.clearances[roi.name] = clearances(motion, self.organs[-1])

    def _prescription_gy(self) -> float | None:
        case = self.case
        if case.prescription_gy is not None or not (case.dose and case.planning_ptv) or self.planned[-1].is_flat:
            return case.prescription_gy
        return summed_dvhs(case.dose.dose, self.planned[-1], [])[0].dose_to(95)

    @property
    def escape(self) -> Escape | None:
        """That from ``planning_itv``: in the cine if there is one, and otherwise in the phases."""
        return next((each for each in self.escapes if each.planned is self.planning_itv), None)

    @property
    def recording(self) -> str:
        """What ``result`` was made from."""
        return "trace" if self.result and self.result.is_from_trace else "cine"

    @property
    def scale_assumed(self) -> bool:
        """Whether a trace of unknown scale drove the model, which gives no ITV, margin or dose."""
        return bool(self.result and self.result.is_from_trace and self.result.provenance.scan_trace is None)

    @property
    def left_out(self) -> list[str]:
        """``omissions`` in words. Their remedies name no option, since a page can come from any interface."""
        return [_PLAINLY(reason.cause, reason.remedies) for reason in self.omissions]

    @contextmanager
    def _optional(self) -> Iterator[None]:
        try:
            yield
        except InputError as reason:
            self.omissions += [reason] * all(reason.cause != other.cause for other in self.omissions)

    def _usable_cine(self) -> TrackedMotion | None:
        case = self.case
        if case.result is None:
            require_phases(case.model)
            return None
        # A cine that is merely short leaves the phases to speak. One that lost the target is refused.
        if len(case.result) >= _WHOLE_CINE_FRAMES and not case.result.states.ok.all():
            require_most("The cine", case.result.states.ok)
        with self._optional() if case.model.has_measured_breath else nullcontext():
            require_breathing(case.result)
            result = with_hindsight(case.result) if case.result.is_from_trace else case.result
            provenance = replace(result.provenance, drawn=case.drawn_on)
            return replace(result, landmarks=case.landmarks, rois=tuple(case.rois), provenance=provenance)
        return None

    def _usable_phases(self) -> Phases | None:
        """A cine measures the whole breath for itself, so with one, phases that lack a part are only left out."""
        case, result = self.case, self.result
        trace, breathing = case.scan_trace or (result and result.provenance.scan_trace), None
        if not trace and result:
            trace = BreathingTrace(result.states.times_s[result.states.ok], result.depths()[result.states.ok])
        if trace:
            exhale, inhale = usual_extremes(trace.levels)
            breathing = (trace.levels - exhale) / max(inhale - exhale, 1e-9), time_shares(trace.times_s)
        phases = Phases(case.model, case.images, case.excluded, breathing)
        with self._optional() if result and not result.is_from_trace else nullcontext():
            phases.require_whole_cycle()
            return phases
        return None

    def _follow(self, drawn: Roi | Landmarks) -> TargetMotion:
        name = drawn.name if isinstance(drawn, Roi) else drawn.labels[0]
        if self.result is not None:
            return TargetMotion.from_result(self.result, name)
        assert self.phases is not None
        motion = self.review.motion if self.review and drawn is self.review.target else self.phases.motion(drawn)
        place = self.case.drawn.get(name)
        return replace(motion, planned=place.centre - motion.rest) if place else motion

    def _target_motion(self, region: Roi | None) -> TargetMotion | None:
        if region is not None or self.case.target is not None:
            return self._follow(region or self.case.named(self.case.target or ""))
        reasons = []
        for label in self.case.landmarks.labels:
            try:
                return self._follow(self.case.named(label))
            except InputError as reason:
                reasons.append(reason)
        cause = "There is no contour or landmark whose motion was measured, so there is no ITV, gate or margin."
        self.omissions += [*reasons[:1], InputError(cause, "draw the target where the images show it moving")]
        return None

    @property
    def target(self) -> TargetMotion:
        """``motion``, for what cannot do without it."""
        if self.motion is None:
            raise self.omissions[-1]
        return self.motion

    @property
    def volumes(self) -> list[Shape]:
        """The target and what was made of its motion, without the PTVs."""
        if self.motion is None or self.motion.shape is None or self.scale_assumed:
            return []
        return [self.motion.outline, *self.itvs, *filter(None, [self.occupancy])]

    @cached_property
    def registration_checks(self) -> list[RegistrationCheck]:
        """Of each phase that is used, and of the cine's fullest exhale and inhale."""
        model, result, motion, checks = self.case.model, self.result, self.motion, []
        body = body_mask(model.reference) if model.is_3d else None
        for phase in np.flatnonzero(self.phases.included).tolist() if self.phases else ():
            if self.phases and phase != model.reference_phase:
                name, dvf = f"Phase {self.phases.label(phase)}", model.own_field(model.phases[phase])
                checks.append(check_dvf(name, dvf, body, motion, self.case.reverse_dvfs.get(phase)))
        if result and not result.is_from_trace:
            frames = np.flatnonzero(motion.ok if motion else result.states.ok)
            depths = (motion.depths_mm if motion else result.depths())[frames]
            for end, frame in (("exhale", frames[depths.argmin()]), ("inhale", frames[depths.argmax()])):
                checks.append(check_dvf(f"Frame {frame} ({end})", model.field(result.state(frame)), body, motion))
        return checks

    @property
    def breath_against_scan(self) -> float | None:
        """The usual breath of a trace, as a share of that in the trace of the 4D scan."""
        traces = (self.result.provenance.trace, self.result.provenance.scan_trace) if self.result else ()
        sizes = [float(np.ptp(usual_extremes(trace.levels))) for trace in traces if trace]
        return sizes[0] / sizes[1] if len(sizes) == 2 else None

    @cached_property
    def surrogate_lag(self) -> Lag | None:
        """How the target follows a surrogate that was recorded beside the cine."""
        trace, motion = self.result.provenance.trace if self.result and self.recording == "cine" else None, self.motion
        if trace is None or motion is None or motion.times_s is None:
            return None
        return find_lag(motion.times_s[motion.ok], motion.depths_mm[motion.ok], trace.times_s, trace.levels)

    @cached_property
    def gater(self) -> Gater:
        return Gater(self.target)

    def gating(self, gate: Gate) -> Gating:
        """Phases have no timing, so they are gated without latency."""
        return self.gater(gate if self.result else replace(gate, latency_ms=0.0, on_latency_ms=0.0, off_latency_ms=0.0))

    def gate_problem(self, gate: Gate) -> str:
        """Why this gate cannot deliver a treatment, or nothing."""
        try:
            gating = self.gating(gate)
        except InputError as reason:
            return _PLAINLY(reason.cause, reason.remedies)
        return "" if gating.beam_on.any() else f"With {gate}, the beam is never on."

    def options(self, choices: Choices) -> list[margins.Option]:
        """Each way of treating that the data can speak for."""
        motion, key = self.target, (choices.gate.latency_ms, choices.predict)
        if self.scale_assumed:
            return []
        options = [margins.with_itv(motion, shape.name) for shape in self.itvs]
        if motion.has_durations:
            options.append(margins.at_mid_position(motion))
        with suppress(InputError):  # ``gate_problem`` says why.
            options.append(margins.with_gating(motion, self.gating(choices.gate)))
        if self.holds:
            with self._optional():
                options.append(margins.in_holds(self.holds))
        if self.result and not self.result.is_from_trace:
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

    def beams(self, gate: Gate) -> dict[str, np.ndarray]:
        """For each way of delivering the same plan, the samples in which the beam is on."""
        beams = {"Free breathing": self.target.ok}
        if not self.gate_problem(gate):
            beams["Gated"] = self.gating(gate).beam_on
        if self.holds:
            beams["In holds"] = self.holds.during
        return beams

    def doses(self, gate: Gate, progress: Progress = silent) -> Doses | None:
        """The case's dose, if it has one: on the still reference, in free breathing, and with ``gate``."""
        if self.case.dose is None or self.scale_assumed or not self.target.has_durations:
            return None
        dose, beams = self.case.dose.dose, self.beams(gate)
        structures = {self.target.name: dvhs(dose, self.target, list(beams.values()), progress)}
        if structures[self.target.name][0].covered < 1:
            raise InputError(
                f"{dose.source.name} does not cover everywhere that {self.target.name!r} goes.",
                "give the dose that was planned on these images, on a larger grid if need be",
            )
        for organ in self.organs:
            with self._optional():
                structures[organ.name] = dvhs(dose, organ, list(beams.values()), progress)
        own = self.planned[: bool(self.case.planning_itv) + bool(self.case.planning_ptv)]
        planned = {shape.name: summed_dvhs(dose, shape, [])[0] for shape in own if not shape.is_flat}
        return Doses(("Still reference", *beams), structures, planned)
