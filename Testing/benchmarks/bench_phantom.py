"""Uncertainty, verdict and set-up, on simulated patients

Models are fitted by registration, from six phases or from a pair. Cines last 18 s.
"""

from collections import defaultdict

import numpy as np

from motionmodel.imaging import Series
from motionmodel.methods.cine import track
from motionmodel.modelling.fitting import fit
from motionmodel.modelling.placement import setup_from_volume
from motionmodel.motion.breathing import setup_shift
from motionmodel.phantom import EXHALE, INHALE, Breath, Phantom, breathing
from Testing.benchmarks.radii import radius_rows
from Testing.benchmarks.rows import Row
from Testing.tracking.scenarios import spoilt, tracked_errors, truth

TIMES = 0.3 * np.arange(60)
PATIENTS = ((11, "sagittal", "ct"), (12, "coronal", "t1"), (13, "sagittal", "t1"))
HABITS = {
    "ordinary breathing": {},
    "drift": {"drift_mm_per_min": 20},
    "deep breaths": {"deep_breaths_s": (1, 8)},
    "a breath-hold": {"holds_s": (2,)},
}


def run():
    ok, errors, radii, trusted_errors = defaultdict(list), defaultdict(list), defaultdict(list), []
    bad_ok, after_ok, from_cine, from_volume = [], [], [], []
    for seed, plane_name, contrast in PATIENTS:
        phantom = Phantom(seed)
        plane = phantom.plane(plane_name)
        models = {
            "4D model": fit([phantom.phases(6)]),
            "Pair model": fit([Series([phantom.volume(breath)]) for breath in (EXHALE, INHALE)]),
        }
        cases = {name: (phantom, breathing(TIMES, seed, **habit)) for name, habit in HABITS.items()}
        cases["another contrast"] = (Phantom(seed, contrast), breathing(TIMES, seed))
        for name, (patient, breaths) in cases.items():
            cine = patient.cine(TIMES, breaths, plane)
            for kind, model in models.items():
                _, paths, error = tracked_errors(phantom, model, cine, breaths)
                ok[name].extend(paths.ok)
                trusted_errors.extend(error[paths.ok].mean(axis=1))
                errors[kind].extend(error.ravel())
                radii[kind].extend(paths.radii95_mm.ravel())
            if name == "ordinary breathing":
                damaged, bad = spoilt(cine, Phantom(seed + 20).image(plane).data, 10)
                for model in (models["4D model"], None):
                    verdicts = track(damaged, model).states.ok
                    bad_ok.extend(verdicts[bad])
                    after_ok.extend(verdicts[~bad])
                ahead = track(cine, models["4D model"], phantom.landmarks, horizons_ms=[300]).trajectories(300)
                missed = np.linalg.norm(ahead.positions[:-1] - truth(phantom, breaths[1:]), axis=-1)
                errors["4D model, 300 ms ahead"].extend(missed.ravel())
                radii["4D model, 300 ms ahead"].extend(ahead.radii95_mm[:-1].ravel())

        shift = np.array([0.0, 10.0, 0.0])
        today = phantom.with_setup(shift)
        result = track(today.cine(TIMES[:8], breathing(TIMES[:8], seed), plane), models["4D model"])
        from_cine.append(np.linalg.norm(setup_shift(result) - shift))
        matrix, centre = setup_from_volume(models["4D model"], today.volume(Breath(0.7))), phantom.tumour.centroid
        from_volume.append(np.linalg.norm(matrix[:3] @ (*centre, 1) - centre - shift))

    for kind in errors:
        error, radius = np.array(errors[kind]), np.array(radii[kind])
        smallest, _, largest = np.array_split(error[radius.argsort()], 3)
        yield Row(f"{kind}: landmark error", error.mean(), "mm")
        yield from radius_rows(kind, error, radius, covers=(90, 99), most_times_error=None)
        yield Row(
            f"{kind}: error of the largest third of radii over the smallest",
            largest.mean() / smallest.mean(),
            at_least=2,
        )
    for name, verdicts in ok.items():
        yield Row(f"Frames `ok` under {name}", 100 * np.mean(verdicts), "%", 98 if name == "ordinary breathing" else 90)
    yield Row("`ok` frames over 5 mm wrong", 100 * np.mean(np.array(trusted_errors) > 5), "%", at_most=1)
    yield Row(
        "Blank, corrupted and wrong-patient frames `ok`, with a model and without",
        100 * np.mean(bad_ok),
        "%",
        at_most=0,
    )
    yield Row("Good frames between and after them `ok`", 100 * np.mean(after_ok), "%", at_least=98)
    yield Row("10 mm A–P set-up shift, worst error from the cine alone", max(from_cine), "mm")
    yield Row("The same from today's volume", max(from_volume), "mm")
