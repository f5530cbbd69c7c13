"""The breathing through a whole acquisition: a level, a phase and a verdict for every frame."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from motionmodel.errors import InputError
from motionmodel.imaging import Series
from motionmodel.imaging.reprs import short_repr
from motionmodel.progress import Progress, silent
from motionmodel.reconstruction.alignment import align
from motionmodel.reconstruction.axial import through_plane_signals
from motionmodel.reconstruction.signals import SliceSurrogate, in_plane_signal, shows_height
from motionmodel.reconstruction.slab import Slab, slab_of
from motionmodel.reconstruction.timeline import Timeline

_STAGE = "Finding the breathing"
_LEAST_BREATH_MM = 0.7
_SHORTEST_BREATH_S = 2.0
_AROUND_COUGH_S = 0.5

Exhales = Mapping[int, Collection[int]]
"""End-exhale frames under the number of their position."""


@dataclass(frozen=True, eq=False)
class Breathing:
    """Every array has a value for each frame: those of ``slab.watched``, end to end, as ``spans`` cuts them.

    Attributes:
        own: Each position's signal scaled by itself, from 0 at its exhales to 1 at its inhales.
        levels: The signal on the one scale of all positions, where a usual breath runs from 0 to 1.
        speeds: Levels per second.
        mm_per_level: For each position, the ``SliceSurrogate.depths_mm`` in one level.
        trusted: False in a cough, and for a frame that is blank or unlike the others.
        exhales: True at each end-exhale.
        corrections: Those that the user gave.
        breaths, whole, lengths_s, phases: As ``Timeline.cycles`` gives them.
    """

    slab: Slab
    signals: Sequence[SliceSurrogate]
    timeline: Timeline
    own: np.ndarray
    levels: np.ndarray
    speeds: np.ndarray
    mm_per_level: np.ndarray
    trusted: np.ndarray
    exhales: np.ndarray
    corrections: Exhales
    period_s: float
    breaths: np.ndarray
    whole: np.ndarray
    lengths_s: np.ndarray
    phases: np.ndarray

    __repr__ = short_repr

    @property
    def spans(self) -> list[slice]:
        return self.slab.spans

    @property
    def sorted_spans(self) -> list[slice]:
        """The spans of the positions that make the volumes."""
        return self.spans[: len(self.slab.positions)]

    @cached_property
    def clear(self) -> np.ndarray:
        """Whether breathing shows at each of the positions that make the volumes."""
        return np.array([signal.clear for signal in self.signals[: len(self.slab.positions)]])

    @property
    def breath_mm(self) -> float:
        """How far the most mobile tissue of a typical position moves in a usual breath."""
        return float(np.median(self.mm_per_level[: len(self.clear)][self.clear]))

    @property
    def depths_mm(self) -> np.ndarray:
        return self.levels * self.breath_mm

    def of_frames(self, values: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """``values`` at ``frames`` (volumes, positions), which count within each position."""
        return values[frames + [span.start for span in self.sorted_spans]]

    def with_exhales(self, exhales: Exhales) -> Breathing:
        """The breathing with these end-exhales, in place of those that were found at their positions."""
        return _aligned(self.slab, self.signals, exhales)

    def with_exhale_toggled(self, place: int, frame: int) -> Breathing:
        """Mark or unmark a frame of ``slab.watched[place]``. A new mark replaces any other in the same dip."""
        index, timeline = self.spans[place].start + frame, self.timeline
        near = np.abs(timeline.times_s - timeline.times_s[index]) < 0.35 * self.period_s
        exhales = self.exhales & ~(near & (timeline.groups == timeline.groups[index]))
        exhales[index] = not self.exhales[index]
        changed = {
            position.number: np.flatnonzero(exhales[span]).tolist()
            for position, span in zip(self.slab.watched, self.spans, strict=True)
            if np.any(exhales[span] != self.exhales[span])
        }
        return self.with_exhales({**self.corrections, **changed})


def find_breathing(series: Series, exhales: Exhales | None = None, progress: Progress = silent) -> Breathing:
    """Read the breathing from a multi-slice series. ``exhales`` replace those that would be found."""
    slab = slab_of(series)
    _marks(slab, exhales or {})
    signals = [] if shows_height(slab.grid) else through_plane_signals(slab.positions, lambda x: progress(_STAGE, x))
    total = sum(map(len, slab.watched))
    for position, span in list(zip(slab.watched, slab.spans, strict=True))[len(signals) :]:

        def report(frame: int, start: int = span.start) -> None:
            progress(_STAGE, (start + frame) / total)

        signals.append(in_plane_signal(position, report))
    progress("Aligning the positions", 0.0)
    return _aligned(slab, signals, exhales or {})


def _marks(slab: Slab, exhales: Exhales) -> dict[int, list[int]]:
    """``exhales`` under each position's place in ``slab.watched``."""
    places = {position.number: place for place, position in enumerate(slab.watched)}
    for number, frames in exhales.items():
        if number not in places:
            raise InputError(f"{slab.source.name} has no position {number}.", "count positions from 0")
        count = len(slab.watched[places[number]])
        if not all(0 <= frame < count for frame in frames):
            raise InputError(f"Position {number} of {slab.source.name} has frames 0 to {count - 1}.", "mark only those")
        marked_s = slab.watched[places[number]].times_s[sorted(set(frames))]
        if len(marked_s) == count or np.any(np.diff(marked_s) < _SHORTEST_BREATH_S / 4):
            raise InputError(
                f"The end-exhales of position {number} are too close together.", "mark one frame in each breath"
            )
    return {places[number]: sorted(frames) for number, frames in exhales.items()}


def _aligned(slab: Slab, signals: Sequence[SliceSurrogate], exhales: Exhales) -> Breathing:
    marks = _marks(slab, exhales)
    usable = [_ordinary(signal.misfits) & signal.clear for signal in signals]
    own, ranges_mm = _own_scales(signals, usable, marks)
    if sum(signal.clear and mm > _LEAST_BREATH_MM for signal, mm in zip(signals, ranges_mm, strict=True)) < 2:
        raise InputError(
            f"No breathing shows in {slab.source.name}.",
            "give slices of the chest or abdomen, filmed in free breathing",
        )
    alignment = align(slab, signals, own, ranges_mm, np.concatenate(usable))

    changes_position = np.diff(slab.owners[np.argsort(slab.times_s, kind="stable")]) != 0
    in_turn = alignment.shared_clock and changes_position.mean() > 0.3
    timeline, levels = Timeline(slab.times_s, slab.owners * (not in_turn)), alignment.levels
    troughs, speeds = timeline.troughs(levels), timeline.speeds(levels)
    period_s = _period(slab, timeline, troughs, timeline.troughs(-levels))
    for place, frames in marks.items():
        troughs[slab.spans[place]] = np.isin(np.arange(len(slab.watched[place])), frames)
    breaths, whole, lengths_s, phases = timeline.cycles(troughs, period_s)
    calm = ~_coughing(timeline, levels, speeds)
    trusted = [_trusted(signal, calm[span]) for signal, span in zip(signals, slab.spans, strict=True)]
    return Breathing(
        slab,
        signals,
        timeline,
        own=own,
        levels=levels,
        speeds=speeds,
        mm_per_level=ranges_mm / alignment.gains,
        trusted=np.concatenate(trusted),
        exhales=troughs,
        corrections=exhales,
        period_s=period_s,
        breaths=breaths,
        whole=whole,
        lengths_s=lengths_s,
        phases=phases,
    )


def _own_scales(
    signals: Sequence[SliceSurrogate], usable: Sequence[np.ndarray], marks: Mapping[int, list[int]]
) -> tuple[np.ndarray, np.ndarray]:
    """The signals end to end, each from 0 at its exhales to 1 at its inhales, and that range of each in mm."""
    own, ranges_mm = [], np.zeros(len(signals))
    for place, (signal, good) in enumerate(zip(signals, usable, strict=True)):
        low, high = np.percentile(signal.depths_mm[good if good.any() else ...], (10, 93))
        if marks.get(place):
            low = min(np.median(signal.depths_mm[marks[place]]), (low + high) / 2)
        ranges_mm[place] = max(high - low, 1e-3)
        own.append(((signal.depths_mm - low) / ranges_mm[place]).clip(-5, 6))
    return np.concatenate(own), ranges_mm


def _trusted(signal: SliceSurrogate, calm: np.ndarray) -> np.ndarray:
    """Something must stand for each position, so a rule that would leave too little of it is waived."""
    ordinary = _ordinary(signal.misfits)
    choices = (ordinary & calm, ordinary, np.ones(len(ordinary), bool))
    return next(choice for choice in choices if choice.mean() > 0.3)


def _ordinary(misfits: np.ndarray) -> np.ndarray:
    finite = np.isfinite(misfits)
    return finite & (misfits < 2.5 * np.percentile(misfits[finite], 80) + 0.05) if finite.any() else finite


def _period(slab: Slab, timeline: Timeline, exhales: np.ndarray, inhales: np.ndarray) -> float:
    """The usual length of a breath, once every position is known to have been filmed for that long."""
    lengths = np.concatenate([timeline.lengths_s(exhales), timeline.lengths_s(inhales)])
    durations = [np.ptp(position.times_s) + np.median(np.diff(position.times_s)) for position in slab.positions]
    seen = len(lengths) >= len(timeline.runs) / 4
    period_s = float(np.median(lengths)) if seen else np.inf
    shortest = int(np.argmin(durations))
    if durations[shortest] < max(0.95 * period_s, _SHORTEST_BREATH_S):
        breath = f"a breath takes {period_s:.1f} s" if seen else "no whole breath shows"
        raise InputError(
            f"{slab.source.name} has less than one breath at position {slab.positions[shortest].number}: it was "
            f"filmed for {durations[shortest]:.1f} s, and {breath}.",
            "film every position for several breaths",
        )
    return period_s


def _coughing(timeline: Timeline, levels: np.ndarray, speeds: np.ndarray) -> np.ndarray:
    """Frames near a jerk far beyond those of this patient's breathing."""
    jerks = np.abs(levels - timeline.low_passed(levels))
    sudden = jerks > max(0.15, 3 * np.percentile(jerks, 90))
    sudden |= np.abs(speeds) > 2.5 * np.percentile(np.abs(speeds), 95)
    reach = 2 * round(_AROUND_COUGH_S / timeline.interval_s) + 1
    for run in timeline.runs:
        sudden[run] = ndimage.maximum_filter1d(sudden[run], reach)
    return sudden
