"""The measured motion of one target: what every decision starts from."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist

from motionmodel.clinical.sufficiency import require_breathing, require_extremes, require_most
from motionmodel.errors import InputError, give
from motionmodel.imaging import BackwardField, ForwardField, Grid, Landmarks, Roi, apply_affine
from motionmodel.imaging.shapes import Shape, spread
from motionmodel.motion import MotionState, PatientModel, Targets, TrackedMotion
from motionmodel.motion.breathing import BreathingStatistics, breathing_statistics, main_axis
from motionmodel.motion.measured import Measured, measured_in, to_reference_space

Backward = Callable[[int, np.ndarray], np.ndarray]
"""For a sample's number and points (n, 3), the displacements that lead from there back to the reference."""

_LATTICE_MM = 3.0
_DEFORMATION_MM = 3.0
_MOST_NODES = 6000
_FINEST_CELL_MM = 0.3
_EXHALE_PERCENTILE = 20
_LONGEST_STEP = 3.0
"""A frame stands for no more than this many usual intervals, so that a pause in the recording counts for little."""


@dataclass(frozen=True, eq=False, repr=False)
class TargetMotion:
    """A target in each frame of a cine or each phase of a 4D image, in the reference's coordinates.

    The set-up that the user gave is left out, and so is any motion that was only assumed.

    Attributes:
        rest: (3,) the target's centre in the reference.
        shifts: (samples, 3) how far that centre has moved, in LPS mm.
        weights: (samples,) the share of the time that each stands for.
        ok: (samples,) False where this target is lost, and for an excluded phase.
        times_s: None for phases, which have only ``phases_percent``.
        shape: In the reference. None for a landmark.
        radii95_mm: (samples,) the tracker's own uncertainty, if there was a tracker.
        backward: How the tissue deforms. Without it, everything moves with the centre.
        planned: (3,) the shift at which the target was drawn, and so planned.
        phase_shifts: (phases, 3) its shift in each phase of the model, if that has any.
        contours: The target in each sample, where that is not simply ``shape`` deformed.
        has_durations: False if nothing says how long each phase lasts, so that ``weights`` are only equal shares.
        scale_assumed: Whether a trace of unknown scale drove the model, so that the millimetres are assumed.
        inferred_share: Of the trusted frames, in which the target followed from its surroundings and was not seen.
    """

    name: str
    rest: np.ndarray
    shifts: np.ndarray
    weights: np.ndarray
    ok: np.ndarray
    times_s: np.ndarray | None = None
    phases_percent: np.ndarray | None = None
    shape: Shape | None = None
    measured: Measured = field(default_factory=Measured)
    radii95_mm: np.ndarray | None = None
    backward: Backward | None = None
    planned: np.ndarray = field(default_factory=lambda: np.zeros(3))
    phase_shifts: np.ndarray | None = None
    contours: Sequence[Shape] | None = None
    has_durations: bool = True
    scale_assumed: bool = False
    inferred_share: float = 0.0

    @classmethod
    def from_trace(
        cls, times_s: ArrayLike, shifts_mm: ArrayLike, roi: Roi | None = None, ok: ArrayLike | None = None
    ) -> TargetMotion:
        """A rigid target that is moved by ``shifts_mm`` (samples, 3), all of them measured."""
        times, shape = np.asarray(times_s, float), None if roi is None else Shape.of(roi)
        trusted = np.ones(len(times), bool) if ok is None else np.asarray(ok, bool)
        name, rest = ("Target", np.zeros(3)) if shape is None else (shape.name, shape.centroid)
        return cls(name, rest, np.asarray(shifts_mm, float), time_shares(times), trusted, times, shape=shape)

    @classmethod
    def from_result(cls, result: TrackedMotion, name: str) -> TargetMotion:
        """The region or landmark ``name`` of a tracked cine."""
        require_breathing(result)
        roi = next((roi for roi in result.rois if roi.name == name), None)
        if roi is None and name not in result.landmarks.labels:
            known = ", ".join((*(roi.name for roi in result.rois), *result.landmarks.labels)) or "none was drawn"
            raise InputError(f"There is no target called {name!r}.", f"choose one of those tracked: {known}")
        shape = None if roi is None else Shape.of(roi)
        rest = result.landmarks.points[result.landmarks.labels.index(name)] if roi is None else roi.centroid
        marks = Landmarks((name,), rest[None]) if roi is None else Landmarks()
        rois = () if roi is None else (roi,)
        paths = replace(result, landmarks=marks, rois=rois).trajectories()
        require_most(repr(name), ok := paths.target_ok[:, 0])
        shifts = apply_affine(to_reference_space(result), paths.positions[:, 0]) - rest
        body = rest[None] if shape is None else spread(shape.points, 2000)
        measured, drawn = measured_in(result, name, body + np.median(shifts[ok], axis=0)), result.provenance.drawn
        has_phases = result.model.has_measured_breath
        motion = cls(
            name,
            rest,
            shifts @ measured.projection,
            time_shares(paths.times_s),
            ok,
            paths.times_s,
            shape=shape,
            measured=measured,
            radii95_mm=paths.radii95_mm[:, 0],
            backward=_backward(result, measured),
            planned=(drawn[name].centre - rest) @ measured.projection if name in drawn else np.zeros(3),
            phase_shifts=places_in_phases(result.model, marks, rois)[:, 0] - rest if has_phases else None,
            scale_assumed=result.is_from_trace and result.provenance.scan_trace is None,
            inferred_share=float(np.mean(paths.status[ok, 0] == "inferred")),
        )
        require_extremes(name, paths.times_s, motion.depths_mm, ok)
        return motion

    def __repr__(self) -> str:
        return f"TargetMotion({self.name!r}, {len(self.ok)} samples)"

    def require_scale(self) -> None:
        if self.scale_assumed:
            raise InputError(
                "The trace's scale is assumed, so it gives no ITV, margin or dose, and no gate in millimetres.",
                give("scan_trace", "the trace of the 4D scan, when tracking,"),
                "report on the 4D image alone",
            )

    def require_durations(self) -> None:
        if not self.has_durations:
            raise InputError(
                "These volumes do not show how long the target stays at each depth, so there is no mid-position, "
                "gate or dose.",
                give("scan_trace", "a breathing trace"),
                "track a cine of several breaths",
            )

    @property
    def trusted_weights(self) -> np.ndarray:
        return self.weights * self.ok

    def mean_shift(self, chosen: np.ndarray | None = None) -> np.ndarray:
        """(3,) the mean over time of the ``chosen`` samples, by default the trusted ones."""
        return np.average(self.shifts, 0, self.weights * (self.ok if chosen is None else chosen))

    def deviation(self, chosen: np.ndarray | None = None) -> np.ndarray:
        """(3,) the standard deviation about that mean, NaN where it was not measured."""
        weights = self.weights * (self.ok if chosen is None else chosen)
        return self.measured.only(np.sqrt(np.average((self.shifts - self.mean_shift(chosen)) ** 2, 0, weights)))

    def span(self, chosen: np.ndarray | None = None) -> np.ndarray:
        """(3,) from one extreme to the other, NaN where it was not measured."""
        return self.measured.only(np.ptp(self.shifts[self.ok if chosen is None else chosen], axis=0))

    def within_mm(self, percent: float, shift: np.ndarray, chosen: np.ndarray) -> float:
        """The distance from ``shift`` within which it is for ``percent`` of the time of the ``chosen`` samples."""
        distances = np.linalg.norm(self.shifts[chosen] - shift, axis=1)
        order = np.argsort(distances)
        elapsed = np.cumsum(self.weights[chosen][order])
        return float(distances[order[elapsed.searchsorted(percent / 100 * elapsed[-1])]])

    @cached_property
    def depths_mm(self) -> np.ndarray:
        """(samples,) along the main direction of motion, rising with inhaling."""
        return self.shifts @ main_axis(self.shifts[self.ok])

    @cached_property
    def breaths(self) -> BreathingStatistics:
        """Phases have none of these."""
        return (
            BreathingStatistics() if self.times_s is None else breathing_statistics(self.times_s, self.shifts, self.ok)
        )

    @cached_property
    def worst_mm(self) -> float:
        """The longest distance between two of its positions."""
        shifts = self.shifts[self.ok]
        directions = np.column_stack([main_axis(shifts), np.random.default_rng(0).normal(size=(3, 60))])
        along = shifts @ directions
        return float(pdist(shifts[np.append(along.argmin(axis=0), along.argmax(axis=0))]).max())

    @property
    def usual_mm(self) -> float:
        """From exhale to inhale, in the median breath or in the phases. NaN if a recording holds no whole breath."""
        return self.worst_mm if self.times_s is None else self.breaths.amplitude_mm or np.nan

    @property
    def exhale_shift(self) -> np.ndarray:
        """(3,) where it usually rests between breaths: its baseline."""
        depths = self.depths_mm[self.ok]
        lowest = np.percentile(depths, 0 if self.times_s is None else _EXHALE_PERCENTILE)
        return np.median(self.shifts[self.ok][depths <= lowest], axis=0)

    @cached_property
    def outline(self) -> Shape:
        """The target as far as its motion was measured: the whole of it, or else its section in the cine's plane."""
        self.require_scale()
        if self.shape is None:
            raise InputError(f"{self.name!r} is a landmark, and has no size.", "draw a contour around the target")
        if (outline := self.shape if self.measured.directions == 3 else self.section) is None:
            raise InputError(f"The cine's plane only grazes {self.name!r}.", "acquire a cine through its middle")
        return outline

    @cached_property
    def section(self) -> Shape | None:
        """What the cine shows of the target, at rest."""
        plane = self.measured.plane
        if self.shape is None or plane is None:
            return None
        return self.shape.section(plane.cropped((0, 0, -self.mean_shift() @ plane.inverse[2, :3]), plane.size))

    def dvf(self, sample: int, around: Grid, most_nodes: int = _MOST_NODES) -> BackwardField:
        """The DVF from where the tissue is in a sample to the reference, over the box of ``around``."""
        long = np.array(around.size) > 1
        lattice = around.with_spacing(max(_LATTICE_MM, (around.extent[long].prod() / most_nodes) ** (1 / long.sum())))
        nodes = lattice.points().reshape(-1, 3)
        back = np.tile(-self.shifts[sample], (len(nodes), 1)) if self.backward is None else self.backward(sample, nodes)
        return BackwardField(back.astype(np.float32).reshape(*lattice.shape, 3), lattice)

    def placed(self, sample: int) -> Shape:
        """``outline`` where it is in a sample."""
        if self.contours is not None:
            return self.contours[sample]
        moved = self.outline.shifted(self.shifts[sample])
        if self.backward is None:
            return moved
        grid = self.outline.grid_around(moved.grid.corners, 0.0)
        return Shape(self.name, self.dvf(sample, grid).pull(self.outline.distance, grid))

    def moved(self, sample: int, points: np.ndarray, most_nodes: int = _MOST_NODES) -> np.ndarray:
        """Where ``points`` (n, 3) of the reference are in a sample. Far beyond this structure, allow more nodes."""
        shift = self.shifts[sample]
        if self.backward is None:
            return points + shift
        limits = np.array([points.min(axis=0) - _LATTICE_MM, points.max(axis=0) + _LATTICE_MM])
        reach = _DEFORMATION_MM + np.linalg.norm(shift) / 2
        back = self.dvf(sample, Grid.around(limits + shift + [[-reach], [reach]], _LATTICE_MM), most_nodes)
        if len(points) <= most_nodes:
            return back.unmap(points, points + shift)
        lattice = Grid.around(limits, max(_LATTICE_MM, np.cbrt(np.ptp(limits, axis=0).prod() / most_nodes)))
        nodes = lattice.points()
        return ForwardField((back.unmap(nodes, nodes + shift) - nodes).astype(np.float32), lattice).map(points)

    def clusters(self, chosen: np.ndarray, most: int) -> list[np.ndarray]:
        """The numbers of the ``chosen`` samples, in up to ``most`` groups within which the target hardly moves."""
        numbers, cell = np.flatnonzero(chosen), _FINEST_CELL_MM
        while len(numbers):
            labels = np.unique(np.rint(self.shifts[numbers] / cell), axis=0, return_inverse=True)[1].ravel()
            if labels.max() < most:
                return np.split(numbers[np.argsort(labels, kind="stable")], np.cumsum(np.bincount(labels))[:-1])
            cell *= 1.2
        return []

    def medoid(self, group: np.ndarray) -> int:
        """The sample nearest the middle of a group."""
        shifts = self.shifts[group]
        return int(group[np.linalg.norm(shifts - shifts.mean(axis=0), axis=1).argmin()])


def time_shares(times_s: np.ndarray) -> np.ndarray:
    """The share of a recording's time for which each sample stands."""
    steps = np.diff(times_s)
    if not np.any(steps > 0):
        raise InputError("The motion lasts no time.", "give a recording of several breaths")
    steps = np.minimum(steps, _LONGEST_STEP * np.median(steps[steps > 0]))
    shares = np.append(steps[0], steps) + np.append(steps, steps[-1])
    return shares / shares.sum()


def places_in_phases(model: PatientModel, landmarks: Landmarks, rois: Sequence[Roi]) -> np.ndarray:
    """(phases, targets, 3): where the landmarks, and then the regions' centres, are."""
    certain = np.zeros((model.basis.rank,) * 2, np.float32), np.zeros(model.basis.size, np.float32)
    states = [MotionState(0, 0, phase, *certain, np.eye(4), True, 1) for phase in model.phases]
    return Targets(model, landmarks, rois).locate(states)[0]


def _backward(result: TrackedMotion, measured: Measured) -> Backward:
    states, place = result.states, np.linalg.inv(to_reference_space(result))

    def backward(frame: int, points: np.ndarray) -> np.ndarray:
        own = apply_affine(np.linalg.solve(states.setups[frame], place), points).astype(np.float32)
        breathing = result.model.displacement(result.state(frame), own)
        return (own + breathing - points) @ measured.projection

    return backward
