"""``python -m Testing.benchmarks.fit_radii [--write]`` sets the weights of the default method's 95% radius.

It tracks every source of data once, and keeps what each row's error came from. The weights then minimise the pinball
loss of the radius, with a real source counting thrice. Each source is also left out in turn, and its coverage under the
others' weights is printed. ``--write`` stores the weights in the package, and the table on the figures page.
"""

import argparse
from dataclasses import astuple, dataclass, fields, replace

import numpy as np
from scipy.optimize import minimize

from motionmodel.methods.cine import estimator_for
from motionmodel.motion.local import LOST
from motionmodel.motion.model import RADIUS95_PER_RMS
from motionmodel.tracking.local import radii
from motionmodel.tracking.tracker import Tracker
from Testing.benchmarks import page
from Testing.testbed import real
from Testing.testbed.cases import TUNING
from Testing.testbed.motion import norm
from Testing.testbed.runs import simulated_runs
from Testing.testbed.scores import in_plane_error

REAL_QUANTILE, SIMULATED_QUANTILE = 0.98, 0.96
"""Above 95%, since the defaults were chosen on these few subjects, and others have had larger errors."""
START = radii.RadiusWeights(1.0, 0.1, 0.05, 0.003, 0.02, 3e-4, 1.0, 1e-3, 0.3, 0.5, 1.0, 0.02)
"""Rough guesses. ``turn`` is that of a patient who lies turned by a degree."""
_MOST_ROWS = 4000
_PULL = 0.0015
"""Towards ``START``, for each squared factor of e, so that a weight that the data hardly test stays sensible."""
_LEAST = replace(radii.RadiusWeights(*[1e-6] * len(astuple(START))), own=0.3, turn=START.turn, match=0.3, measured=0.3)
"""Planning and cine are of one session in the real data, so it holds no turn, and no target that has shifted through
the plane. It must not rule them out."""


def _simulated(kinds, ways):
    return lambda: simulated_runs(kinds, TUNING[:4], ways)


def _sources(ways):
    return {
        "simulated: breathing": _simulated(["plain", "gamma", "band"], ways),
        "simulated: own motion": _simulated(["shift", "lag", "slide", "organ"], ways),
        "simulated: turns": _simulated(["turned"], ways),
    }


SOURCES = {
    "with_model": {
        "`liver-mri`": real.liver_runs,
        "`liver-mri`, inhale as the reference": real.liver_runs_from_inhale,
        "`thorax-4dct-landmarks`": real.lung_runs,
        **_sources(["volume", "pair"]),
    },
    "in_plane": {
        "`thorax-landmarks`": real.thorax_runs,
        "`trackrad/A_005`": real.trackrad_runs,
        "`liver-mri`, exhale slice to inhale slice": real.liver_slice_runs,
        **_sources(["none"]),
    },
}


@dataclass
class Rows:
    """Trusted rows. ``errors`` are less the truth's own, in quadrature."""

    sources: radii.ErrorSources
    errors: np.ndarray
    quantile: float

    def radii(self, weights):
        squares = radii.target_variances(weights, radii.blind_spots(weights, self.frames), self.sources)
        return RADIUS95_PER_RMS * np.sqrt(squares[:, 0])

    @property
    def frames(self):
        """Each row is taken as a frame of one target."""
        return radii.ErrorSources(*(column[:, 0] for column in self.sources))

    def loss(self, weights):
        over = self.errors - self.radii(weights)
        return (
            np.mean(np.maximum(self.quantile * over, (self.quantile - 1) * over))
            / np.percentile(self.errors, 90)
            / (1 - self.quantile)
        )


def _rows(name, runs):
    columns, errors = [], []
    for run in runs:
        cine, model, landmarks, rois = run.arguments()
        tracker, positions, sources = Tracker(estimator_for(cine, model), landmarks, rois), [], []
        for frame in cine.frames():
            positions.append(tracker.update(frame).positions[0])
            sources.append(np.broadcast_arrays(*tracker.measurement.sources))
        error = in_plane_error(run, np.array(positions)) if run.in_plane else norm(np.array(positions) - run.truth)
        sources = np.moveaxis(sources, 1, 0)
        kept = np.isfinite(error) & (radii.ErrorSources(*sources).statuses != LOST)
        columns.append(sources[:, kept])
        errors.append(np.sqrt(np.maximum(error[kept] ** 2 - run.allowance_mm**2, 0)))
    quantile = SIMULATED_QUANTILE if name.startswith("simulated") else REAL_QUANTILE
    columns, errors = np.hstack(columns), np.concatenate(errors)
    some = np.random.default_rng(0).permutation(len(errors))[:_MOST_ROWS]
    return Rows(radii.ErrorSources(*columns[:, some, None]), errors[some], quantile)


def fitted(sources, least):
    start, shares = np.log(astuple(START)), [1 + 2 * (rows.quantile == REAL_QUANTILE) for rows in sources]

    def cost(logs):
        weights = radii.RadiusWeights(*np.exp(logs))
        return np.average([rows.loss(weights) for rows in sources], weights=shares) + _PULL * np.sum(
            (logs - start) ** 2
        )

    bounds = [(low, None) for low in np.log(astuple(least))]
    found = minimize(cost, start, jac="3-point", bounds=bounds, options={"finite_diff_rel_step": 0.01, "maxiter": 40})
    return radii.RadiusWeights(*(float(f"{weight:.3g}") for weight in np.exp(found.x)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true")
    options, stored = parser.parse_args(), ["# Written by `python -m Testing.benchmarks.fit_radii --write`."]
    table = [
        "\n## The radius on each source of data, left out of its fit (`fit_radii`)\n",
        "`python -m Testing.benchmarks.fit_radii` prints this. Simulated sources are the test bed's tuning seeds.",
        "With a model, errors are in 3D, and without one in the plane. The thorax's and the lung's landmarks are",
        "allowed 1.5 mm.\n",
        "| Source | Model | Rows | Covered, left out | Covered, fitted | Mean radius |\n|---|---|---:|---:|---:|---:|",
    ]
    for way, sources in SOURCES.items():
        rows = {name: _rows(name, runs()) for name, runs in sources.items()}
        least = _LEAST if way == "with_model" else replace(_LEAST, measured=1e-6)
        weights = fitted(rows.values(), least)
        stored += [f"\n[{way}]", *(f"{field.name} = {getattr(weights, field.name)}" for field in fields(weights))]
        for name, own in rows.items():
            others = fitted([each for each in rows.values() if each is not own], least)
            covered = (f"{np.mean(own.errors <= own.radii(each)):.1%}" for each in (others, weights))
            cells = (
                name,
                "No" if way == "in_plane" else "Yes",
                len(own.errors),
                *covered,
                f"{own.radii(weights).mean():.1f} mm",
            )
            table.append(f"| {' | '.join(map(str, cells))} |")
    print(*table, "", *stored, sep="\n")
    if options.write:
        radii.WEIGHTS_FILE.write_text("\n".join(stored) + "\n", encoding="utf-8")
        page.write("fit_radii", "\n".join(table) + "\n")


if __name__ == "__main__":
    main()
