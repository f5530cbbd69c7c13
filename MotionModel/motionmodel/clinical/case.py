"""What there is of a patient, and what the user asks of it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from motionmodel.clinical.gating import Gate
from motionmodel.clinical.margins import PerAxis, Recipe
from motionmodel.clinical.names import could_be_organ, holds_breathing, likely_targets
from motionmodel.errors import InputError, give
from motionmodel.imaging import ForwardField, Landmarks, Roi, Series
from motionmodel.imaging.figures import Colour
from motionmodel.io.dicom.rt_dose import PlannedDose
from motionmodel.motion import PatientModel, TrackedMotion
from motionmodel.motion.provenance import BreathingTrace, DrawnOn

USUAL_LATENCY_MS = 300.0

_MOST_UNNAMED_ORGANS = 6


@dataclass(frozen=True, eq=False)
class Case:
    """``landmarks`` and ``rois`` lie on the model's reference. Those of ``result`` are not used.

    Attributes:
        images: The phases that the model was fitted to.
        target, organs: By name. By default they are told from the names of the regions.
        excluded, edits: Phases to leave out, and the user's own contours of the target, by number from 0.
        planning_itv, planning_ptv: The user's own, as they were planned, and not carried anywhere.
        prescription_gy: The isodose that should hold the target. By default, the D95 of ``planning_ptv``.
        drawn: Where annotations were drawn, by name, beside what ``result`` recorded.
        scan_trace: Breathing that says how long amplitude bins, or an exhale and an inhale, last.
        reverse_dvfs: By phase, the DVF to the reference from registering the two the other way round.
        colours: By name, for structures that have one already.
    """

    model: PatientModel = field(repr=False)
    result: TrackedMotion | None = field(default=None, repr=False)
    landmarks: Landmarks = field(default=Landmarks(), repr=False)
    rois: Sequence[Roi] = field(default=(), repr=False)
    images: Series | None = field(default=None, repr=False)
    target: str | None = None
    organs: Sequence[str] | None = None
    excluded: Collection[int] = ()
    edits: Mapping[int, Roi] = field(default_factory=dict, repr=False)
    planning_itv: Roi | None = field(default=None, repr=False)
    dose: PlannedDose | None = field(default=None, repr=False)
    planning_ptv: Roi | None = field(default=None, repr=False)
    prescription_gy: float | None = None
    drawn: Mapping[str, DrawnOn] = field(default_factory=dict, repr=False)
    scan_trace: BreathingTrace | None = field(default=None, repr=False)
    reverse_dvfs: Mapping[int, ForwardField] = field(default_factory=dict, repr=False)
    colours: Mapping[str, Colour] = field(default_factory=dict, repr=False)

    @property
    def drawn_on(self) -> dict[str, DrawnOn]:
        """For each annotation of which that is known."""
        return {**(self.result.provenance.drawn if self.result is not None else {}), **self.drawn}

    def named(self, name: str) -> Roi | Landmarks:
        """The region or the one landmark called ``name``, in any letter case if that is clear."""
        marks = (Landmarks((label,), self.landmarks.points[[n]]) for n, label in enumerate(self.landmarks.labels))
        known: dict[str, Roi | Landmarks] = {mark.labels[0]: mark for mark in marks}
        known |= {roi.name: roi for roi in self.rois}
        alike = [label for label in known if label.casefold() == name.strip().casefold()]
        if name not in known and len(alike) != 1:
            raise InputError(f"Nothing is called {name!r}.", f"choose from: {', '.join(known) or 'nothing was drawn'}")
        return known[name if name in known else alike[0]]

    def target_region(self) -> Roi | None:
        """The region that the user named, or else the only GTV, CTV or tumour, or the only region."""
        if self.target is None:
            likely = likely_targets([roi.name for roi in self.rois])
            candidates = [roi for roi in self.rois if roi.name in likely]
        else:
            candidates = [found] if isinstance(found := self.named(self.target), Roi) else []
        if len(candidates) > 1:
            names = ", ".join(roi.name for roi in candidates)
            raise InputError(f"Several regions could be the target: {names}.", give("target", "the one meant"))
        if candidates and holds_breathing(candidates[0].name):
            raise InputError(
                f"By its name, {candidates[0].name!r} holds the breathing already, which would then count twice.",
                "choose the GTV or the CTV of one phase as the target",
            )
        return candidates[0] if candidates else None

    def organ_regions(self) -> list[Roi]:
        """Those that the user named, or else the few regions that are neither targets nor outlines."""
        target = self.target_region()
        if self.organs is None:
            rois = [r for r in self.rois if r is not target and could_be_organ(r.name)]
            return rois if len(rois) <= _MOST_UNNAMED_ORGANS else []
        rois = []
        for name in self.organs:
            if not isinstance(roi := self.named(name), Roi) or roi is target:
                raise InputError(f"{name!r} is a landmark or the target.", "name another region as the organ at risk")
            rois.append(roi)
        return rois


@dataclass(frozen=True)
class Choices:
    """How to treat; see ``Gate`` and ``Recipe``. The gate's latency also holds for tracking.

    Set-up errors have no safe default, so without them and the fractions there is no PTV.
    """

    gate: Gate = field(default_factory=lambda: Gate(latency_ms=USUAL_LATENCY_MS))
    predict: bool = True
    systematic_mm: PerAxis | None = None
    random_mm: PerAxis | None = None
    fractions: int | None = None
    penumbra_mm: float = 3.2
    isodose_percent: float = 95.0

    def __post_init__(self) -> None:
        fractions = 1 if self.fractions is None else self.fractions
        Recipe(self.systematic_mm or 0.0, self.random_mm or 0.0, fractions, self.penumbra_mm, self.isodose_percent)

    @property
    def motion_only(self) -> Recipe:
        """The recipe with no set-up error."""
        return Recipe(0.0, 0.0, 1, self.penumbra_mm, self.isodose_percent)

    @property
    def recipe(self) -> Recipe | None:
        if self.systematic_mm is None or self.random_mm is None or self.fractions is None:
            return None
        return Recipe(self.systematic_mm, self.random_mm, self.fractions, self.penumbra_mm, self.isodose_percent)
