"""Reviewing a 4D image: a contour on every phase, and what is made from them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np

from motionmodel.clinical import phase_quality
from motionmodel.clinical.target_motion import TargetMotion, places_in_phases
from motionmodel.errors import InputError, give
from motionmodel.imaging import ForwardField, Grid, Landmarks, Roi, Series, Volume
from motionmodel.imaging.shapes import Shape, union
from motionmodel.motion import PatientModel
from motionmodel.motion.cycle import Cycle
from motionmodel.motion.measured import require_phases
from motionmodel.progress import Progress, silent

_BRIDGE_MM = 1.0
_NEAR_MM = 10.0
_VOLUME_CHANGE = 0.2
_VOXELS_AT_ONCE = 2_000_000
_BRACKETED_PERCENT = 26.0
"""An extreme is the breath's own if the phases on both sides of it are this near."""
_NOMINAL_PERCENT = 5.0
_LEAST_KEPT = 0.8


def is_fitted_to(model: PatientModel, images: Series) -> bool:
    return len(images) == len(model.phases) and images.images[model.reference_phase].equals(model.reference)


@dataclass(frozen=True, eq=False, repr=False)
class Phases:
    """The phases that a model was fitted to, numbered from 0, less those that the user has ``excluded``.

    ``images`` are needed only for finding artefacts and for making images. ``breathing`` is a recording's
    levels (0 at exhale, 1 at inhale) and their time shares, for phases that do not say how long they last.
    """

    model: PatientModel
    images: Series | None = None
    excluded: Collection[int] = ()
    breathing: tuple[np.ndarray, np.ndarray] | None = None

    def __post_init__(self) -> None:
        require_phases(self.model)
        for phase in self.excluded:
            self.check(phase)
        if self.included.sum() < 2:
            raise InputError("Fewer than two phases are left, which shows no motion.", "exclude fewer")
        if self.images is not None and not is_fitted_to(self.model, self.images):
            cause = f"{self.images.source.name} is not what the model was fitted to."
            raise InputError(cause, "give the same images, in their order")

    def __len__(self) -> int:
        return len(self.model.phases)

    def check(self, phase: int) -> None:
        if not 0 <= phase < len(self):
            raise InputError(f"There is no phase {phase}.", f"give one from 0 to {len(self) - 1}, not its percentage")

    @cached_property
    def included(self) -> np.ndarray:
        return ~np.isin(np.arange(len(self)), list(self.excluded))

    @cached_property
    def cycle(self) -> Cycle:
        return Cycle.of(self.model, None if self.images is None else self.images.phases_percent)

    def label(self, phase: int) -> str:
        return str(phase) if (labels := self.cycle.labels) is None else f"{phase} ({labels[phase]:g}%)"

    @property
    def kept_range(self) -> float:
        """The share of the breath, from exhale to inhale, that the included phases span."""
        return float(np.ptp(self.cycle.levels[self.included]))

    def require_whole_cycle(self) -> None:
        """Refuse phases that lack the inhale or the exhale, whose range would be too short.

        Any one phase may be excluded, as for an artefact. The warnings then say how much of the breath is left.
        """
        cycle = self.cycle
        if (~self.included).sum() > 1 and self.kept_range < _LEAST_KEPT:
            raise InputError(
                f"Without the excluded phases, the cycle lacks its inhale or its exhale: {self.kept_range:.0%} of "
                "the breath is left.",
                "include them again, and edit their contours if need be",
            )
        if cycle.labels is None:
            return
        gaps = cycle.gaps(np.ones(len(self), bool), cycle.labels)
        for name, phase, nominal in (("inhale", cycle.levels.argmax(), 0), ("exhale", cycle.levels.argmin(), 50)):
            is_named = np.abs((cycle.labels - nominal + 50) % 100 - 50).min() <= _NOMINAL_PERCENT
            if gaps[:, phase].max() > _BRACKETED_PERCENT and not is_named:
                held = ", ".join(f"{percent:g}" for percent in np.sort(cycle.labels))
                raise InputError(
                    f"{self.model.reference.source.name} holds only the phases {held}%, so the cycle lacks its "
                    f"{name}, and the motion would come out too small.",
                    "export every phase",
                )

    @cached_property
    def _shares(self) -> np.ndarray | None:
        own = self.cycle.time_shares(self.included)
        return self.cycle.shares_of(*self.breathing, self.included) if own is None and self.breathing else own

    @property
    def has_durations(self) -> bool:
        return self._shares is not None

    @property
    def weights(self) -> np.ndarray:
        """Each phase's share of the time, or equal shares if not known. An excluded phase's goes to its neighbours."""
        return self.included / self.included.sum() if self._shares is None else self._shares

    def places(self, landmarks: Landmarks, rois: Sequence[Roi]) -> np.ndarray:
        """(phases, targets, 3): where the landmarks, and then the regions' centres, are."""
        return places_in_phases(self.model, landmarks, rois)

    def motion(self, target: Roi | Landmarks) -> TargetMotion:
        """Of a region of the reference, or of one landmark."""
        model = self.model
        places = self.places(Landmarks(), [target]) if isinstance(target, Roi) else self.places(target, [])
        rest = target.centroid if isinstance(target, Roi) else target.points[0]
        return TargetMotion(
            target.name if isinstance(target, Roi) else target.labels[0],
            rest,
            places[:, 0] - rest,
            self.weights,
            self.included,
            phases_percent=self.cycle.percents,
            shape=Shape.of(target) if isinstance(target, Roi) else None,
            backward=lambda phase, points: model.basis.displacement(points[None], model.phases[phase][None])[0],
            phase_shifts=places[:, 0] - rest,
            has_durations=self.has_durations,
        )

    @cached_property
    def seams(self) -> list[list[phase_quality.Seam]]:
        return [[]] * len(self) if self.images is None else phase_quality.seams(self.images.images)

    @cached_property
    def folds(self) -> list[np.ndarray]:
        return phase_quality.folds(self.model)

    def flags(self, phase: int, contour: Shape | None = None) -> list[str]:
        """What a reviewer should look at in a phase, and how it bears on the target's ``contour`` there."""
        surface, flags = np.empty((0, 3)) if contour is None else contour.surface, []
        if seams := self.seams[phase]:
            normal = self.model.reference.grid.normal
            depths, axis = surface @ normal, np.abs(normal).argmax()
            through = [seam for seam in seams if 0 < np.sum(depths < seam.point @ normal) < len(depths)]
            where = ", ".join(f"{seam.point[axis]:.0f}" for seam in (through or seams)[:3])
            flags.append(
                f"likely sorting artefact {'through the target ' * bool(through)}at {'LPS'[axis]} = {where} mm"
            )
        low, high = surface.min(axis=0, initial=np.inf), surface.max(axis=0, initial=-np.inf)
        if np.all((self.folds[phase] > low - _NEAR_MM) & (self.folds[phase] < high + _NEAR_MM), axis=1).any():
            flags.append("the field folds near the target")
        elif phase_quality.is_widely_folded(self.model, self.folds[phase]):
            flags.append("the field folds")
        if not self.model.reference.grid.contains(surface).all():
            flags.append("the target leaves the image")
        return flags

    @cached_property
    def dvfs(self) -> list[ForwardField]:
        """The DVF from the reference to each phase."""
        return [self.model.own_field(phase).inverse() for phase in self.model.phases]

    @cached_property
    def to_mid_position(self) -> ForwardField:
        """The DVF from the reference to where each piece of tissue is on average."""
        mean = np.tensordot(self.weights.astype(np.float32), [dvf.vectors for dvf in self.dvfs], 1)
        return ForwardField(mean, self.model.basis.grid)

    def _mid_position(self, images: Sequence[Volume], grid: Grid, progress: Progress) -> np.ndarray:
        lattice, points = self.model.basis.grid, self.model.basis.grid.points()
        at_rest, used = self.to_mid_position.unmap(points), compress(self.dvfs, self.included)
        dvfs = [ForwardField((dvf.map(at_rest) - points).astype(np.float32), lattice) for dvf in used]
        data, step = np.empty(grid.shape, np.float32), max(1, _VOXELS_AT_ONCE // (grid.size[0] * grid.size[1]))
        for first in range(0, grid.size[2], step):
            progress("Making the mid-position image", first / grid.size[2])
            slab = grid.cropped((0, 0, first), (*grid.size[:2], min(step, grid.size[2] - first)))
            moved = [dvf.pull(image, slab).data for dvf, image in zip(dvfs, images, strict=True)]
            data[first : first + step] = np.median(moved, axis=0)
        return data

    def derived_images(self, progress: Progress = silent, grid: Grid | None = None) -> dict[str, Volume]:
        """On ``grid``, or else the reference's: the brightest that each voxel gets, its mean over the cycle, and the
        median of the phases after all tissue in each is moved to its mean position over the cycle. The last two
        need the phases' durations."""
        if self.images is None:
            raise InputError("A model does not keep its phases' images.", give("images", "them"))
        reference, images = self.model.reference, list(compress(self.images.images, self.included))
        grid, dtype = grid or reference.grid, reference.data.dtype
        brightest, total = np.full(grid.shape, -np.inf, np.float32), np.zeros(grid.shape, np.float32)
        for image, weight in zip(images, self.weights[self.included], strict=True):
            data = image.data if image.grid.matches(grid) else image.sample(grid.points())
            np.maximum(brightest, data, out=brightest)
            total += np.float32(weight) * data
        made = {"MIP": brightest}
        if self.has_durations:
            made |= {"Average": total, "Mid-position": self._mid_position(images, grid, progress)}
        return {
            name: Volume((np.rint(data) if dtype.kind in "iu" else data).astype(dtype), grid, reference.source)
            for name, data in made.items()
        }


@dataclass(frozen=True, eq=False, repr=False)
class PhaseReview:
    """One target on every phase. ``edits`` are the user's own contours, by phase, which replace the propagated."""

    phases: Phases
    target: Roi
    edits: Mapping[int, Roi] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for phase in self.edits:
            self.phases.check(phase)
        for roi in (self.target, *self.edits.values()):
            if roi.mask.grid.is_slice:
                raise InputError(f"{roi.name!r} is drawn on one slice, and phases need a volume.", "draw it in 3D")

    @cached_property
    def _propagated(self) -> TargetMotion:
        return self.phases.motion(self.target)

    @cached_property
    def contours(self) -> list[Shape]:
        return [
            Shape.of(self.edits[n]) if n in self.edits else self._propagated.placed(n) for n in range(len(self.phases))
        ]

    @cached_property
    def motion(self) -> TargetMotion:
        """The target's centre follows the contours, edits included."""
        centres = np.array([contour.centroid for contour in self.contours])
        shifts = centres - self._propagated.outline.centroid
        return replace(self._propagated, shifts=shifts, phase_shifts=shifts, contours=self.contours)

    @cached_property
    def itv(self) -> Shape:
        """The union of the contours. Each is also slid halfway to its neighbours, as the target passes that way."""
        ring = [self.contours[phase] for phase in self.phases.cycle.order if self.phases.included[phase]]
        parts = list(ring)
        for one, other in zip(ring, ring[1:] + ring[:1] if len(ring) > 2 else ring[1:], strict=False):
            way = other.centroid - one.centroid
            shares = np.linspace(0, 0.5, 1 + round(np.linalg.norm(way) / 2 / _BRIDGE_MM))[1:]
            parts += [shape.shifted(share * step) for shape, step in ((one, way), (other, -way)) for share in shares]
        surface = np.concatenate([part.grid.corners for part in parts])
        return union("ITV 4D", parts, self._propagated.outline.grid_around(surface, 0.0))

    def flags(self, phase: int) -> list[str]:
        """Those of ``Phases``, and a contour whose volume stands out."""
        change = self.contours[phase].size / np.median([contour.size for contour in self.contours]) - 1
        odd = [f"the volume is {change:+.0%} from the median"] * int(abs(change) > _VOLUME_CHANGE)
        return [*self.phases.flags(phase, self.contours[phase]), *odd]
