"""The main job on the built-in phantom, from images to pictures, with no display."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from motionmodel.imaging import Landmarks
from motionmodel.io.atomic import atomic_folder
from motionmodel.methods.cine import track
from motionmodel.modelling.fitting import fit
from motionmodel.motion import TrackedMotion
from motionmodel.progress import Progress, silent
from motionmodel.scene import export_sequences, sample, session, video
from motionmodel.scene.inputs import take_snapshot
from motionmodel.scene.nodes import storage
from motionmodel.scene.nodes.images import go_to_frame
from motionmodel.standalone.application import Application, start
from motionmodel.workflows.propagation import AnnotationMapper, PhaseOrigin

HORIZON_MS = 400.0
PLAIN_SCENE = "plain-slicer.mrb"
FULL_SCENE = "motiontrack.mrb"

_FILES = ("exhale.png", "inhale.png", "checkerboard.png", "breathing.gif", PLAIN_SCENE, FULL_SCENE)
_WARM_UP_S = 8.0
_FILMED_S = (14.0, 22.0)
_PICTURE, _ANIMATION = (1260, 840), (900, 600)


@dataclass(frozen=True)
class Errors:
    """Mean 3D distances in mm from the phantom's true positions, after the forecaster's warm-up.

    ``unmoved`` is that of not tracking, and ``late`` that of using each position `HORIZON_MS` later as it is.
    """

    unmoved: float
    tracked: float
    late: float
    forecast: float
    covered: float
    """The share of true positions that lie within the 95% radius."""


def run_demo(out: Path, progress: Progress = silent) -> dict[str, Errors]:
    """Fit, track and forecast the phantom, and write pictures, an animation and two scenes in ``out``.

    Returns the errors of the tumour, which the cine cuts through, and of points throughout the organs.
    """
    with atomic_folder(out, names=_FILES) as folder:
        application = start()
        patient = sample.sample_patient(progress=progress)
        model = fit([patient.phases], progress=progress)
        drawn = AnnotationMapper(model).carry("", PhaseOrigin(patient.exhale), patient.landmarks, [patient.tumour])
        result = track(patient.cine, model, *drawn, horizons_ms=[HORIZON_MS], progress=progress)
        sample.add_patient(patient)
        work = session.current()
        work.accept(result, take_snapshot(work.settings).inputs)
        work.show_motion()
        _write_views(application, work, folder, progress)
        application.close_scene()
    marks = patient.phantom.landmarks
    in_organs = marks.points[[not label.startswith("wall") for label in marks.labels]]
    return {
        "tumour": _errors(patient, result, patient.tumour.centroid[None]),
        f"{len(in_organs)} points in liver and lungs": _errors(patient, result, in_organs),
    }


def _errors(patient: sample.SamplePatient, result: TrackedMotion, points: np.ndarray) -> Errors:
    """``points`` (n, 3) lie in the phantom at exhale."""
    drawn = Landmarks(("",) * len(points), points)
    carried = AnnotationMapper(result.model).carry("", PhaseOrigin(patient.exhale), drawn)[0]
    result = replace(result, landmarks=carried, rois=())
    now, ahead = result.trajectories(), result.trajectories(HORIZON_MS)
    truth = np.array([patient.phantom.move(points, breath) for breath in patient.breaths])
    steps = round(HORIZON_MS / 1000 / (now.times_s[1] - now.times_s[0]))
    frames = np.arange(now.times_s.searchsorted(_WARM_UP_S), len(result) - steps)

    def distances(positions: np.ndarray, later: int = 0) -> np.ndarray:
        return np.linalg.norm(positions - truth[frames + later], axis=-1)

    tracked = distances(now.positions[frames])
    return Errors(
        distances(points).mean(),
        tracked.mean(),
        distances(now.positions[frames], steps).mean(),
        distances(ahead.positions[frames], steps).mean(),
        (tracked <= now.radii95_mm[frames]).mean(),
    )


def _write_gif(path: Path, pages: list[Image.Image], interval_s: float) -> None:
    """One palette for every page keeps greys from flickering."""
    first = pages[0].quantize(method=Image.Quantize.MAXCOVERAGE)
    rest = [page.quantize(palette=first, dither=Image.Dither.NONE) for page in pages[1:]]
    first.save(path, save_all=True, append_images=rest, duration=round(1000 * interval_s), loop=0, optimize=False)


def _write_views(application: Application, work: session.Session, folder: Path, progress: Progress) -> None:
    study = work.study
    assert study is not None
    depths, times = study.result.depths(), study.paths.times_s
    inhale = int(np.abs(depths - np.percentile(depths, 92)).argmin())
    drawn: list[object] = []

    def picture(frame: int, size: tuple[int, int]) -> Image.Image:
        go_to_frame(study.cine_node, frame)
        if drawn != [size, work.settings.layout]:
            drawn[:] = size, work.settings.layout
            application.views.picture(*size)  # Gives the views their sizes.
            work.refit()
        return video.with_footer(application.views.picture(*size), study)

    progress("Drawing", 0.0)
    picture(int(depths.argmin()), _PICTURE).save(folder / "exhale.png")
    picture(inhale, _PICTURE).save(folder / "inhale.png")
    work.choose(comparison="checkerboard", layout="compare")
    picture(inhale, _PICTURE).save(folder / "checkerboard.png")
    work.choose(comparison="side by side", layout="overview")

    pages, frames = [], range(*times.searchsorted(_FILMED_S))
    for done, frame in enumerate(frames):
        progress("Drawing", done / len(frames))
        pages.append(picture(frame, _ANIMATION))
    _write_gif(folder / "breathing.gif", pages, times[1] - times[0])
    for share in export_sequences.write_plain_scene(work, folder / PLAIN_SCENE, frames):
        progress("Saving the scenes", share)
    go_to_frame(study.cine_node, inhale)
    storage.write_scene(application.scene, folder / FULL_SCENE)
