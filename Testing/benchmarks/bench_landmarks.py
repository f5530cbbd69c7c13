"""Real images, against people's landmarks and contours

``thorax-landmarks`` and ``trackrad/A_005`` are tracked with no model and scored in the plane. ``thorax-4dct`` is fitted
to its 60% phase, alone or with the 10%, and given one sagittal slice of each other phase. The radius allows 1.5 mm, in
quadrature, for the error of the thorax's and the lung's landmarks. SAM's figures are quoted, not rerun.
"""

import numpy as np

import motionmodel as mm
from Testing.benchmarks.rows import Row
from Testing.testbed import peers, real
from Testing.testbed.motion import norm
from Testing.testbed.scores import (
    NEAR_MM,
    Scores,
    centres,
    dice,
    distance_from_plane,
    in_plane_error,
    mean,
    moved_masks,
    trust_rows,
)


def sources():
    """For each source of data, a function that lists its runs."""
    return {
        "trackrad": real.trackrad_runs,
        "thorax-landmarks": real.thorax_runs,
        "thorax-4dct-landmarks": real.lung_runs,
        "liver-mri": real.liver_runs,
    }


def _scores(runs):
    return Scores.pooled(Scores.of(run, run.track().trajectories()) for run in runs)


def _trackrad_rows(run):
    name, result, grid = "`trackrad/A_005`", run.track(), run.cine.grids[0]
    paths, true = result.trajectories(), run.truth[1:, 0]
    ours, theirs = moved_masks(run, result, range(1, len(run.cine))), peers.dis_masks(run.cine, run.masks[0])[1:]
    yield Row(f"{name}: Dice", dice(ours, run.masks[1:]).mean(), at_least=0.975)
    yield Row(f"{name}: the mask's centre", norm(centres(ours, grid) - true).mean(), "mm", at_most=1.2)
    yield Row(f"{name}: the listed centroid", norm(paths.positions[1:, 0] - true).mean(), "mm", at_most=1.2)
    yield Row(
        f"{name}: from the listed centroid to the mask's",
        norm(paths.positions[1:, 0] - centres(ours, grid)).mean(),
        "mm",
    )
    yield Row(f"{name}, OpenCV DIS: Dice", dice(theirs, run.masks[1:]).mean())
    yield Row(f"{name}, OpenCV DIS: centre", norm(centres(theirs, grid) - true).mean(), "mm")
    yield Row(f"{name}, SAM 2.1 tiny (quoted; 9 s a frame): Dice", 0.982)
    yield Row(f"{name}, SAM 2.1 tiny (quoted): centre", 0.8, "mm")
    yield from trust_rows(name, Scores.of(run, paths))


def _thorax_rows(runs, scores):
    name, theirs = f"`thorax-landmarks`, within {NEAR_MM:g} mm of the plane", []
    for run in runs:
        positions = peers.dis_points(run.cine, run.landmarks.points, np.flatnonzero(np.isfinite(run.truth[:, 0, 0])))
        theirs.extend(in_plane_error(run, positions)[distance_from_plane(run) <= NEAR_MM])
    yield Row(name, mean(scores.error[scores.distance <= NEAR_MM]), "mm", at_most=1.05)
    yield Row(f"{name}, OpenCV DIS", mean(theirs), "mm")
    yield from trust_rows("`thorax-landmarks`", scores)


def _lung_rows(scores):
    for way, words, most_mm in (("pair", "a pair", 1.5), ("volume", "one volume", 1.8)):
        name, own = f"`thorax-4dct-landmarks`, {words}", scores[scores.way == way]
        yield Row(name, mean(own.error), "mm", at_most=most_mm)
        yield from trust_rows(name, own)
    phases, _, points = real.lung_phases()
    moved = mm.register(phases[real.INHALE], phases[real.EXHALE]).map(points[real.INHALE])
    yield Row("`register` from its 10% to its 60%", norm(moved - points[real.EXHALE]).mean(), "mm", at_most=1.45)
    yield Row("The same by `picsl-greedy` (quoted)", 1.53, "mm")


def _liver_rows(scores):
    for way, words, most_mm in (("pair", "a pair", 1.65), ("volume", "one volume", 2.0)):
        name, own = f"`liver-mri`, {words}", scores[scores.way == way]
        yield Row(f"{name}: liver", mean(own.error[np.char.startswith(own.label, "liver")]), "mm", at_most=most_mm)
        yield from trust_rows(name, own)


def _together_rows(scores):
    name, trusted = "All real landmarks together", scores[scores.trusted]
    yield Row(f"{name}: mean radius over mean error", mean(trusted.radius) / mean(trusted.error), "×", at_most=3.5)
    inferred = mean(trusted.radius[trusted.status == "inferred"])
    yield Row(f"{name}: mean radius of `measured` rows", mean(trusted.radius[trusted.measured]), "mm", at_most=inferred)
    yield Row(f"{name}: mean radius of `inferred` rows", inferred, "mm")
    yield from trust_rows(name, scores)


def run():
    yield from _trackrad_rows(*real.trackrad_runs())
    runs = real.thorax_runs()
    yield from _thorax_rows(runs, thorax := _scores(runs))
    yield from _lung_rows(lung := _scores(real.lung_runs()))
    yield from _liver_rows(liver := _scores(real.liver_runs()))
    yield from _together_rows(Scores.pooled([thorax, lung, liver]))
