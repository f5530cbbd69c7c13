"""From predictions to one subject's figures."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from motionmodel.evaluation import metrics
from motionmodel.evaluation.cases import EvalCase
from motionmodel.evaluation.predictions import Held, Prediction, Tracked
from motionmodel.evaluation.studies import StudyDesign
from motionmodel.imaging import apply_affine

_DISTANCES_MM = (10.0, 30.0, 60.0)
DISTANCES = ("under 10 mm", "10 to 30 mm", "30 to 60 mm", "over 60 mm")
BY_PHASE, BY_GROUP, BY_DISTANCE = "phase", "landmarks", "distance from the plane"

_LONGEST_HORIZON_MS = 1000.0
_SAME_TIME_MS = 5.0


@dataclass(frozen=True, eq=False)
class Question:
    """What every method is asked of a case, in one condition and at one horizon.

    Attributes:
        true: (frames, landmarks, 3) the answer for each frame; NaN where it is not scored.
        phases: (frames,) at the time that is predicted.
        sampled: For images and fields, pairs of a frame and the later one that it predicts, ``sampled_ms`` apart.
        within_plane: Leave out the error along the plane's normal, and with it the coverage.
    """

    condition: str
    horizon_ms: float
    true: np.ndarray
    phases: np.ndarray
    sampled: Sequence[tuple[int, int]]
    sampled_ms: float
    within_plane: bool = False


def questions(
    case: EvalCase, study: StudyDesign, view: str, horizons_ms: Sequence[float], warm_up_s: float, samples: int
) -> Iterator[Question]:
    """Those that the case has an answer to. Every horizon predicts the same stretch: all after the warm-up."""
    times, interval_ms = case.times_s - case.times_s[0], 1000 * (case.cine.interval_s or 0.0)
    start = min(warm_up_s, times[-1] / 2)
    parts = study.part_of(case, times >= start) if study.part_of else np.zeros(len(times), int)
    within_plane = not study.views[view].reported
    for horizon in horizons_ms:
        true, nearest = case.later(horizon)
        # An image has a truth only when a frame was taken, so it is predicted a whole number of frames ahead.
        ahead = max(1, round(horizon / interval_ms)) if horizon and interval_ms else 0
        sampled_ms = horizon if abs(ahead * interval_ms - horizon) < _SAME_TIME_MS else ahead * interval_ms
        for part, condition in enumerate(study.parts or [view]):
            scored = (
                (times + horizon / 1000 >= start - 1e-6)
                & (parts[nearest] == part)
                & np.isfinite(true).all(axis=2).any(axis=1)
            )
            if scored.any():
                usable = np.flatnonzero(scored[: len(times) - ahead] & (sampled_ms <= _LONGEST_HORIZON_MS))
                chosen = np.random.default_rng(0).permutation(usable + ahead)[: 0 if within_plane else samples].tolist()
                pairs = [(later - ahead, later) for later in chosen]
                own = np.where(scored[:, None, None], true, np.nan)
                yield Question(
                    condition, horizon, own, case.phases[nearest], pairs, sampled_ms if pairs else horizon, within_plane
                )


def _groupings(case: EvalCase, question: Question) -> dict[str, np.ndarray]:
    """Labels that broadcast to (frames, landmarks). A landmark's group is its label without the number."""
    groups = [re.sub(r"[\W_]*\d+$", "", label) or "unnamed" for label in case.landmarks.labels]
    found = {BY_PHASE: question.phases[:, None], BY_GROUP: np.array(groups)}
    if case.planning:
        points = apply_affine(case.placement, case.landmarks.points)
        away = np.min([np.abs((points - plane.origin) @ plane.normal) for plane in case.cine.grids], axis=0)
        found[BY_DISTANCE] = np.array(DISTANCES)[np.digitize(away, _DISTANCES_MM)]
    return found


class MetricAccumulator:
    """One method's answers to like questions, over a subject's cases."""

    def __init__(self) -> None:
        self._arrays: dict[str, list[np.ndarray]] = defaultdict(list)
        self._labels: dict[str, list[np.ndarray]] = defaultdict(list)
        self._sampled: dict[str, list[float]] = defaultdict(list)
        self._unseen: set[str] = set()

    def _note_unseen_axes(self, case: EvalCase, question: Question) -> None:
        if "orientation" in case.cine.source.missing:
            self._unseen = set("lps")
        elif question.within_plane or not case.planning:
            self._unseen = {
                axis for axis, part in zip("lps", case.cine.grids[0].normal, strict=True) if abs(part) > 0.9
            }

    def __bool__(self) -> bool:
        return any(map(len, self._arrays["residuals"]))

    def add(self, case: EvalCase, question: Question, prediction: Prediction) -> None:
        if isinstance(prediction, Held) and not question.horizon_ms:
            return
        self._note_unseen_axes(case, question)
        positions, radii = prediction.positions(question.horizon_ms)
        residuals = positions - question.true
        if question.within_plane:
            normal = case.cine.grids[0].normal
            residuals, radii = residuals - (residuals @ normal)[..., None] * normal, None
        scored = np.isfinite(residuals).all(axis=2)
        self._arrays["residuals"].append(residuals[scored])
        if radii is not None:
            self._arrays["radii"].append(radii[scored])
        for name, labels in _groupings(case, question).items():
            self._labels[name].append(np.broadcast_to(labels, scored.shape)[scored])
        if isinstance(prediction, Tracked):
            self._arrays["ok"].append(prediction.result.states.ok[scored.any(axis=1)])
            self._arrays["seconds"].append(np.array(prediction.seconds)[scored.any(axis=1)])
        for frame, later in question.sampled:
            true = case.instant(later)
            dense = prediction.dense(frame, question.sampled_ms, true)
            figures = dense.figures | metrics.image_figures(dense.image, true.image.data)
            if dense.residuals is not None:
                figures["field_error_mm"] = float(np.linalg.norm(dense.residuals, axis=1).mean())
            if dense.roi and true.roi:
                figures |= metrics.overlap_figures(dense.roi, true.roi)
            for name, value in figures.items():
                self._sampled[name].append(value)

    def figures(self) -> dict[str, float]:
        every = {name: np.concatenate(parts) for name, parts in self._arrays.items()}
        figures = metrics.landmark_figures(every["residuals"], every.get("radii"))
        for axis in self._unseen:
            del figures[f"error_{axis}_mm"]
        if "ok" in every:
            median, slowest = (1000 * np.percentile(every["seconds"], (50, 99))).tolist()
            figures |= {"ok_percent": float(100 * every["ok"].mean()), "ms_per_frame": median, "ms_p99": slowest}
        return figures | {name: float(np.mean(values)) for name, values in self._sampled.items()}

    def breakdown(self) -> dict[tuple[str, str], dict[str, float]]:
        """The landmark error by each grouping and its values."""
        distances, found = np.linalg.norm(np.concatenate(self._arrays["residuals"]), axis=1), {}
        for name, parts in self._labels.items():
            labels = np.concatenate(parts)
            for label in np.unique(labels).tolist():
                own = distances[labels == label]
                found[name, label] = {"count": len(own), **metrics.distance_figures(own)}
        return found
