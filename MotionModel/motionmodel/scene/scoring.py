"""How far a result is from where the user saw its landmarks in later frames."""

from __future__ import annotations

from dataclasses import asdict, dataclass

import numpy as np

from motionmodel.errors import InputError
from motionmodel.motion import Trajectories
from motionmodel.scene.nodes.image_refs import ImageRef, key_of
from motionmodel.scene.settings import TrackSettings
from motionmodel.scene.tracked_cine import TrackedCine


@dataclass(frozen=True)
class ManualObservation:
    """The user saw the landmark ``label`` at the LPS ``position``, in a frame of the cine whose key is ``cine``."""

    label: str
    cine: str
    frame: int
    position: list[float]


@dataclass(frozen=True)
class ObservationScore:
    """Distances in mm from an observation, within the frame's plane: a click says nothing of depth.

    Attributes:
        tracked: To the position tracked in that frame.
        forecast: To the position forecast for that frame at the study's horizon.
        held: To the position that was tracked one horizon earlier.
        unmoved: To the landmark's place in the reference.
        covered: Whether the 95% radius, at the study's horizon, reached the observation.
        exclusion: Why there are no distances. The two that need a horizon are also None before the first forecast.
    """

    observation: ManualObservation
    tracked: float | None = None
    forecast: float | None = None
    held: float | None = None
    unmoved: float | None = None
    covered: bool | None = None
    exclusion: str = ""


def _all(settings: TrackSettings) -> list[ManualObservation]:
    return [ManualObservation(**record) for record in settings.sightings]


def observations(settings: TrackSettings) -> list[ManualObservation]:
    """Those on the tracked cine. They outlast its result, so that every method is scored against the same."""
    key = key_of(settings.tracked_cine)
    return sorted((each for each in _all(settings) if each.cine == key), key=lambda each: (each.label, each.frame))


def add_observation(settings: TrackSettings, study: TrackedCine, label: str, frame: int, position: np.ndarray) -> None:
    """It replaces any earlier one of that landmark in that frame."""
    if not study.cine.images[frame].grid.contains(position):
        raise InputError("That click was outside the acquired frame. Click the landmark in the Acquired view.")
    new = ManualObservation(label, key_of(study.cine_node), frame, position.tolist())
    kept = [each for each in _all(settings) if (each.label, each.cine, each.frame) != (label, new.cine, frame)]
    settings.sightings = [asdict(each) for each in (*kept, new)]


def remove_observation(settings: TrackSettings, observation: ManualObservation) -> None:
    settings.sightings = [asdict(each) for each in _all(settings) if each != observation]


def _at(paths: Trajectories, target: int, time_s: float) -> tuple[np.ndarray, float]:
    """The position and its 95% radius as given at ``time_s``, between two frames if need be."""
    columns = (*paths.positions[:, target].T, paths.radii95_mm[:, target])
    *position, radius = (np.interp(time_s, paths.times_s, column) for column in columns)
    return np.array(position), float(radius)


def _score(
    settings: TrackSettings, study: TrackedCine, now: Trajectories, observation: ManualObservation
) -> ObservationScore:
    labels, frame, ahead = study.result.landmarks.labels, observation.frame, study.paths
    if observation.label not in labels or frame >= len(now.ok):
        return ObservationScore(observation, exclusion="not followed")
    target = labels.index(observation.label)
    if study.marks[target].place == ImageRef(observation.cine, frame):
        return ObservationScore(observation, exclusion="drawn in this frame")
    if any((each["label"], each["frame"]) == (observation.label, frame) for each in settings.corrections):
        return ObservationScore(observation, exclusion="corrected in this frame")
    normal, setup = study.cine.images[frame].grid.normal, study.result.states.setups[frame]

    def distance(position: np.ndarray) -> float:
        return float(np.linalg.norm(np.cross(position - observation.position, normal)))

    tracked = distance(now.positions[frame, target])
    unmoved = distance(setup[:3, :3] @ study.result.landmarks.points[target] + setup[:3, 3])
    earlier_s = now.times_s[frame] - ahead.horizon_ms / 1000
    if earlier_s < now.times_s[0] - 1e-6:
        return ObservationScore(observation, tracked, unmoved=unmoved)
    position, radius = _at(ahead, target, earlier_s)
    if not ahead.horizon_ms:
        return ObservationScore(observation, tracked, unmoved=unmoved, covered=tracked <= radius)
    held = distance(_at(now, target, earlier_s)[0])
    return ObservationScore(observation, tracked, distance(position), held, unmoved, distance(position) <= radius)


def scores(settings: TrackSettings, study: TrackedCine) -> list[ObservationScore]:
    """One for each of ``observations``. Untrusted frames count too, so that no method gains by giving up."""
    now = study.result.trajectories() if study.paths.horizon_ms else study.paths
    return [_score(settings, study, now, observation) for observation in observations(settings)]
