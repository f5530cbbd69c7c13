"""ITVs, artefact flags, surrogates and the speed of decisions"""

import time
from dataclasses import replace

import numpy as np

from motionmodel.clinical import margins
from motionmodel.clinical.gating import WINDOWS, Gate, Gater
from motionmodel.clinical.itv import itv
from motionmodel.clinical.phase_quality import seams
from motionmodel.clinical.phases import PhaseReview, Phases
from motionmodel.clinical.target_motion import TargetMotion
from motionmodel.io.images import read_series
from motionmodel.methods.cine import track
from motionmodel.modelling.fitting import fit
from motionmodel.motion.provenance import BreathingTrace
from motionmodel.motion.spans import hold_spans
from motionmodel.phantom import Phantom, breathing, cycle
from motionmodel.tracking.correspondence import follow_surrogate
from Testing.benchmarks.rows import Row
from Testing.clinical import rigid
from Testing.clinical.cases import ball, covered, sine, true_itv
from Testing.real_data import DATA


def _timed(work):
    started = time.process_time()
    return work(), time.process_time() - started


def _artefacts(name, images):
    """Each slab that is put in comes from four phases later."""
    found = []
    for level in (np.array([0.12, 0.2, 0.3, 0.45, 0.6]) * images[0].grid.size[2]).astype(int):
        spoilt = replace(images[1], data=np.concatenate([images[5].data[:level], images[1].data[level:]]))
        found.append(bool(seams([images[0], spoilt, *images[2:]])[1]))
    yield Row(f"{name}: phases flagged as they are", sum(map(bool, seams(images))), f"of {len(images)}")
    yield Row(f"{name}: misplaced slabs found", sum(found), f"of {len(found)}")


def _phantom(name, phantom):
    phases, times = phantom.phases(10), np.arange(0, 30, 0.25)
    model, breaths = fit([phases], 5), breathing(times, depth=1.2)
    result = track(phantom.cine(times, breaths), model, rois=[phantom.tumour])
    makers = {
        "4D ITV": (lambda: PhaseReview(Phases(model), phantom.tumour).itv, cycle(60)),
        "cine ITV": (lambda: itv(TargetMotion.from_result(result, phantom.tumour.name)), breaths),
    }
    for kind, (make, true_breaths) in makers.items():
        (found, seconds), (points, bounds) = _timed(make), true_itv(phantom, true_breaths)
        yield Row(f"{name}, {kind}: worst of six extents", np.abs(found.bounds - bounds).max(), "mm", at_most=1)
        yield Row(f"{name}, {kind}: true ITV in its mask", 100 * covered(found.fine_roi(), points), "%", at_least=98)
        yield Row(f"{name}, {kind}: volume, of the true one", 100 * found.size / (len(points) * 0.07**3), "%")
        yield Row(f"{name}, {kind}: CPU time", seconds, "s")
    yield from _artefacts(name, phases.images)


def _an_hour():
    times, shifts = sine(20, seconds=3600, rate=4)
    motion = TargetMotion.from_trace(times, shifts + np.random.default_rng(0).normal(0, 0.5, shifts.shape), ball(15))
    gater = Gater(motion)
    yield Row("An hour at 4 Hz: first gate of every kind", _timed(lambda: [gater(Gate(k)) for k in WINDOWS])[1], "s")
    slowest = max(_timed(lambda k=kind: gater(Gate(k, on_latency_ms=300, off_latency_ms=100)))[1] for kind in WINDOWS)
    yield Row("An hour at 4 Hz: each further gate", 1000 * slowest, "ms", at_most=30)
    yield Row("An hour at 4 Hz: tracking's residual", _timed(lambda: margins.with_tracking(motion, 300))[1], "s")


def _surrogates():
    """A cine of a rigid scene follows each real internal trace for 40 s. Then only the real surrogate is known."""
    found = []
    for file in sorted((DATA / "traces" / "tumour").glob("*[0-9].txt")):
        times, signal = np.loadtxt(file.with_stem(f"{file.stem}-surrogate")).T
        true, seen = np.loadtxt(file)[: len(times), [1, 3, 2]], times < 40
        true *= (0, 1, 1)  # The scene is imaged in one sagittal plane.
        paths = track(rigid.cine(times[seen], true[seen]), rigid.model(), rois=[rigid.ball()]).trajectories()
        ours = follow_surrogate(paths, BreathingTrace(times, signal))
        terms = np.column_stack([np.ones(len(times)), signal, np.gradient(signal)])
        regressed = terms @ np.linalg.lstsq(terms[seen], paths.positions[:, 0], rcond=None)[0]
        errors, peer = (np.linalg.norm(each - true, axis=1)[~seen] for each in (ours.positions[:, 0], regressed))
        found.append(
            (errors.mean(), peer.mean(), np.mean(errors <= ours.radii95_mm[~seen, 0]), ours.radii95_mm[~seen].mean())
        )
    errors, peers, covered_shares, radii = np.transpose(found)
    name = f"Surrogate after 40 s of cine, {len(found)} real pairs"
    yield Row(f"{name}: regression on value and slope", peers.mean(), "mm")
    yield Row(f"{name}: ours", errors.mean(), "mm", at_most=peers.mean())
    yield Row(f"{name}: ours, of the regression's, at worst", 100 * (errors / peers).max(), "%")
    yield Row(f"{name}: within the radius, at worst", 100 * covered_shares.min(), "%", at_least=90)
    yield Row(f"{name}: mean radius", radii.mean(), "mm")


def _holds():
    """By their plots, many of centre A's patients hold their breath, and those of B and C breathe freely."""
    held = {"A": [], "B and C": []}
    for file in sorted((DATA / "trackrad" / "centroids").glob("*.csv")):
        table = np.genfromtxt(file, delimiter=",", skip_header=1)
        times, rows, columns = table[table[:, 3] > 0, :3].T
        depths = TargetMotion.from_trace(times, np.column_stack([0 * times, columns, rows])).depths_mm
        held["A" if file.name[0] == "A" else "B and C"].append(any(hold_spans(times, depths)))
    for centre, found in held.items():
        yield Row(f"trackrad, centre {centre}: traces with a hold", sum(found), f"of {len(found)}")


def run():
    yield from _phantom("Liver MRI phantom", Phantom(3, "mri"))
    yield from _phantom("Lung CT phantom", Phantom(4, "ct", tumour_site="lung"))
    if DATA.is_dir():
        yield from _artefacts("thorax-4dct (6 mm slices)", read_series(DATA / "thorax-4dct").images)
        yield from _artefacts("lung-tumour-4dct", read_series(DATA / "lung-tumour-4dct" / "phases.seq.nrrd").images)
        yield from _surrogates()
        yield from _holds()
    yield from _an_hour()
