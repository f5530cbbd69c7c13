"""Targets that move on their own, on simulated cines

Real volumes with painted lesions, and commissioning phantoms, are moved by code that shares nothing with the product.
These subjects and seeds were not used for tuning. Errors are of the target's landmark, in the plane unless marked 3D.
Trust and radii also count its region and 20 landmarks up to 80 mm from the plane, in 3D wherever there is a model.
"""

from collections import defaultdict
from functools import partial

import numpy as np

from motionmodel import InputError
from motionmodel.clinical.itv import itv
from motionmodel.clinical.phases import Phases
from Testing.benchmarks.rows import Row
from Testing.testbed import peers
from Testing.testbed.cases import CONTOURS, FRAMES, OWN_MOTION, REPORTING, TROUBLE, case
from Testing.testbed.runs import run_of, simulated_runs
from Testing.testbed.scenes import WAYS, scene
from Testing.testbed.scores import Scores, dice, in_plane_error, mean, moved_masks, percentile95, tracked, trust_rows

SEEDS_PER_KIND = 4
WAY_NAMES = {"none": "no model", "volume": "one volume", "pair": "a pair", "4d": "4D"}
_CONTOUR_FRAMES = range(3, FRAMES, 6)


def _moving_runs(alone, seeds):
    cases = (case(kind, seed) for kind in ("plain", *OWN_MOTION, "slide") for seed in seeds)
    return [run_of(drawn, way) for drawn in cases if drawn.alone == alone for way in WAYS]


def sources(seeds=REPORTING, count=SEEDS_PER_KIND):
    """For each source of data, a function that lists its runs, on the first ``count`` of ``seeds``."""
    seeds = seeds[:count]
    return {
        "visible": partial(_moving_runs, False, seeds),
        "sliding": partial(_moving_runs, True, seeds),
        "phantoms": partial(simulated_runs, ["phantom"], seeds),
        "contours": partial(simulated_runs, CONTOURS, seeds),
        "trouble": partial(simulated_runs, TROUBLE, seeds),
        "leaving": partial(simulated_runs, ["leave"], seeds),
    }


def _results(name, runs):
    """Yields the row of refusals, and returns the other runs with their results and their pooled scores."""
    done = [(run, result) for run in runs if (result := tracked(run)) is not None]
    yield Row(f"{name}: runs refused, of {len(runs)}", len(runs) - len(done), at_most=0)
    return done, Scores.pooled(Scores.of(run, result.trajectories()) for run, result in done)


def _peer_rows(name, runs, summary):
    errors = defaultdict(list)
    for run in (run for run in runs if run.way == "none"):
        target = run.landmarks.points[:1]
        errors["template matching"].append(in_plane_error(run, peers.template_matching(run.cine, target[0]))[1:])
        errors["DIS"].append(in_plane_error(run, peers.dis_points(run.cine, target, range(1, FRAMES)))[1:])
    for peer, values in errors.items():
        yield Row(f"{name}, OpenCV {peer} (median {np.median(values):.2f} mm)", summary(np.ravel(values)), "mm")


def _target_rows(name, runs, most_mm, least_measured):
    _, scores = yield from _results(name, runs)
    for way, words in WAY_NAMES.items():
        own = scores[(scores.way == way) & (scores.label == "target")]
        yield Row(f"{name}, {words}: mean error", mean(own.in_plane), "mm", at_most=most_mm)
        yield Row(f"{name}, {words}: `measured`", 100 * mean(own.measured), "%", at_least=least_measured)
    yield from _peer_rows(name, runs, mean)
    yield from trust_rows(name, scores)


def _itv_error(name, run):
    """In the length along S, in mm; NaN if the 4D image is refused."""
    phantom = scene(name)
    try:
        length = np.ptp(itv(Phases(run.model()).motion(run.rois[0])).bounds[:, 2])
    except InputError:
        return np.nan
    return abs(length - phantom.lesions[0].size_mm - abs(phantom.travel_mm[2]))


def _phantom_rows(runs, seeds):
    _, scores = yield from _results("Phantoms", runs)
    for way, words in WAY_NAMES.items():
        own, in_3d = scores[(scores.way == way) & (scores.label == "target")], way in ("pair", "4d")
        error = percentile95(own.error if in_3d else own.in_plane)
        yield Row(f"Phantoms, {words}: 95th percentile{' in 3D' * in_3d}", error, "mm", at_most=0.7)
    yield from _peer_rows("Phantoms, 95th percentile", runs, percentile95)
    cases = {drawn.scene_name: drawn for drawn in (case("phantom", seed) for seed in seeds)}
    errors = [
        _itv_error(name, run_of(drawn, "4d")) for name, drawn in cases.items() if drawn.cine.source.modality == "CT"
    ]
    yield Row("Phantoms: worst error in a 4D-CT's ITV length", np.max(errors), "mm", at_most=1.5)
    yield from trust_rows("Phantoms", scores)


def _contour_rows(runs):
    done, scores = yield from _results("Deforming contours", runs)
    frames = list(_CONTOUR_FRAMES)
    for kind, name in zip(CONTOURS, ("A deforming lesion", "A deforming liver"), strict=True):
        plain = [run for run in runs if run.name.startswith(kind) and run.way == "none"]
        theirs = np.mean([dice(peers.dis_masks(run.cine, run.masks[0]), run.masks)[frames] for run in plain])
        for way, words in WAY_NAMES.items():
            own = [(run, result) for run, result in done if run.name.startswith(kind) and run.way == way]
            ours = mean([dice(moved_masks(run, result, frames), run.masks[frames]) for run, result in own])
            yield Row(f"{name}, {words}: Dice", ours, at_least=theirs)
        yield Row(f"{name}, OpenCV DIS: Dice", theirs)
    yield from trust_rows("Deforming contours", scores)


def _leaving_rows(runs):
    name = "A target that leaves the plane"
    done, scores = yield from _results(name, runs)
    gone = [result.trajectories().status[~run.masks.any(axis=(1, 2)), 0] for run, result in done]
    yield Row(
        f"{name}: `measured` once it has left", 100 * mean(np.concatenate([[], *(s == "measured" for s in gone)])), "%"
    )
    own = scores[(scores.label == "target") & scores.trusted]
    yield Row(f"{name}: its trusted rows within `radius95_mm`", 100 * mean(own.covered), "%", at_least=92)


def run(seeds=REPORTING, count=SEEDS_PER_KIND):
    runs = sources(seeds, count)
    yield from _target_rows("A visible target", runs["visible"](), 0.7, 90)
    yield from _target_rows("A target that slides over tissue", runs["sliding"](), 1.0, None)
    yield from _phantom_rows(runs["phantoms"](), seeds[:count])
    yield from _contour_rows(runs["contours"]())
    yield from _target_rows("Turns, bands and other contrasts", runs["trouble"](), None, None)
    yield from _leaving_rows(runs["leaving"]())
