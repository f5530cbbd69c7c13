"""Putting every position's signal on one scale, all at once.

A position's own signal lacks a zero and a gain, because the patient may have breathed more deeply, or from another
baseline, while it was filmed. Both are solved for all positions together, from four kinds of evidence:

- neighbouring tissue moves alike, which relates the gains of neighbours;
- neighbouring slices look most alike in the same state, which relates their zeros;
- breathing is smooth in time, also across a change of position;
- breaths are much alike throughout the scan.

The first two are biased by anatomy, which changes slowly through the patient. Their errors are therefore taken to be
correlated, so that they settle the steps from slice to slice and cannot pile up across the stack.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage, sparse, special
from scipy.sparse.linalg import spsolve

from motionmodel.reconstruction.signals import SliceSurrogate, shows_height, unit_rows, weighted_median
from motionmodel.reconstruction.slab import Slab
from motionmodel.reconstruction.timeline import Timeline

_FARTHEST_NEIGHBOUR_MM = 20.0
_LEAST_LIKENESS = 0.3
_SLOPE_REACH_MM, _GAIN_REACH_MM = 20.0, 30.0
_CORRELATION_TIME_S = 60.0
_STEPS = 6
_USUAL_SPREADS = (0.08, 0.16)
"""Of the baseline, in levels, and of the logarithm of the depth, between positions."""
_DRIFTS_PER_S = (5e-4, 3e-4)
_MATCHED_FRAMES = 200


@dataclass(frozen=True, eq=False)
class Alignment:
    """``levels`` of every frame: about 0 at a usual exhale and 1 at a usual inhale.

    ``gains`` are the levels that each position's own signal spans. With ``shared_clock`` the frames' times agree
    with the breathing from one position to another.
    """

    levels: np.ndarray
    gains: np.ndarray
    shared_clock: bool


@dataclass(frozen=True, eq=False)
class _Observations:
    """Observations of ``matrix @ unknowns``, whose errors have ``covariance``."""

    matrix: np.ndarray
    values: np.ndarray
    covariance: np.ndarray

    def normal_equations(self, unknowns: np.ndarray, robust: bool) -> tuple[np.ndarray, np.ndarray]:
        residuals, precision = self.values - self.matrix @ unknowns, np.linalg.inv(self.covariance)
        if robust:  # An observation that the others cannot predict has its error widened to suit.
            left_out = precision @ residuals / np.diag(precision)
            precision = np.linalg.inv(self.covariance + np.diag((left_out**2 - 4 / np.diag(precision)).clip(0)))
        weighted = self.matrix.T @ precision
        return weighted @ self.matrix, weighted @ residuals


class _Problem:
    """The level of a frame is ``zeros[p] + exp(logs[p]) * own``, for its position p."""

    def __init__(
        self, slab: Slab, signals: Sequence[SliceSurrogate], own: np.ndarray, spans_mm: np.ndarray, usable: np.ndarray
    ) -> None:
        self._slab, self._signals, self._own, self._spans_mm, self._usable = slab, signals, own, spans_mm, usable
        self._count = count = len(signals)
        self.owners = slab.owners
        self._depths_mm = slab.planes * slab.grid.spacing[2]
        clear = np.array([signal.clear for signal in signals[: len(slab.positions)]])
        self._pairs = np.flatnonzero((np.diff(self._depths_mm) < _FARTHEST_NEIGHBOUR_MM) & clear[:-1] & clear[1:])
        self.unknowns = np.zeros(2 * count)

    @property
    def gains(self) -> np.ndarray:
        return np.exp(self.unknowns[self._count :])

    @property
    def levels(self) -> np.ndarray:
        return self.unknowns[self.owners] + self.gains[self.owners] * self._own

    def _variation_prior(self, matrix: np.ndarray, gradient: np.ndarray) -> _Observations:
        """Baseline and depth wander from breath to breath, and slowly. This prior also fixes the scale itself.

        Patients differ greatly in how far they wander, so that is weighed against the normal equations of the rest.
        """
        middles = np.array([position.times_s.mean() for position in self._slab.watched])
        near, apart = np.exp(-np.abs(middles[:, None] - middles) / _CORRELATION_TIME_S), np.eye(self._count)
        shape, gradient = 0.3 * near + 0.7 * apart, gradient + matrix @ self.unknowns
        centring = apart - 1 / self._count  # The means are no evidence of wandering: they only set the scale.
        shape = centring @ shape @ centring + 0.01 / self._count
        since = middles - middles.mean()
        drift = np.kron(np.diag(_DRIFTS_PER_S) ** 2, np.outer(since, since))
        spreads = 2.0 ** np.array(list(product(range(-2, 4), range(-1, 2)))) * _USUAL_SPREADS
        log_likelihoods = []
        for pair in spreads:
            covariance = np.kron(np.diag(pair**2), shape) + drift
            both = np.eye(len(gradient)) + covariance @ matrix
            log_likelihoods.append(
                gradient @ np.linalg.solve(both, covariance @ gradient) / 2 - np.linalg.slogdet(both)[1] / 2
            )
        weights = special.softmax(log_likelihoods - (np.log(spreads / _USUAL_SPREADS) ** 2).sum(axis=1))
        covariance = np.kron(np.diag(np.exp(2 * weights @ np.log(spreads))), shape) + drift
        return _Observations(np.eye(len(gradient)), np.zeros(len(gradient)), covariance)

    def _anatomy(self, pairs: np.ndarray, per_mm: float, reach_mm: float) -> np.ndarray:
        """The covariance of a bias that grows with the gap of each pair, and changes slowly from pair to pair."""
        gaps, places = np.diff(self._depths_mm)[pairs], self._depths_mm[pairs]
        return per_mm**2 * np.outer(gaps, gaps) * np.exp(-0.5 * ((places[:, None] - places) / reach_mm) ** 2)

    def motion(self) -> _Observations:
        """The ratio of two neighbours' gains is that of how far the same tissue moves in each."""
        matrix, values = np.zeros((len(self._pairs), 2 * self._count)), np.zeros(len(self._pairs))
        deviations = np.zeros(len(self._pairs))
        for row, first in enumerate(self._pairs.tolist()):
            one, other = self._signals[first : first + 2]
            moves = [
                np.linalg.norm(self._signals[p].rates, axis=-1) * self._spans_mm[p] + 1e-3 for p in (first, first + 1)
            ]
            ratios, weights = np.log(moves[0] / moves[1]), 1 / (1 / (one.weights + 1e-9) + 1 / (other.weights + 1e-9))
            matrix[row, self._count + first : self._count + first + 2] = 1, -1
            values[row] = weighted_median(ratios, weights)
            scatter = weighted_median(np.abs(ratios - values[row]), weights)
            deviations[row] = (0.005 if shows_height(self._slab.grid) else 0.15) + 0.25 * scatter + 2 * scatter**2
            if shows_height(self._slab.grid):  # Where the organs end, the two slices no longer move alike.
                alike = unit_rows(np.array([one.rates, other.rates]))
                deviations[row] += (
                    10 * (1 - alike[0] @ alike[1]) ** 2 + 0.05 * np.log(one.weights.sum() / other.weights.sum()) ** 2
                )
        return _Observations(
            matrix, values, np.diag(deviations**2) + self._anatomy(self._pairs, 0.0025, _GAIN_REACH_MM)
        )

    def matches(self) -> list[tuple[int, float, float, float]]:
        """For each pair, at low and at high levels: the own levels at which they look most alike, and the likeness."""
        levels, found = self.levels, []
        for first in self._pairs.tolist():
            own, looks = [], []
            for position in (first, first + 1):
                mine = self.owners == position
                frames = np.flatnonzero(self._usable[mine])
                frames = frames[:: len(frames) // _MATCHED_FRAMES + 1]
                own.append(levels[mine][frames])
                looks.append(self._signals[position].looks[frames])
            for match in _ridge(own[0], own[1], looks[0] @ looks[1].T):
                pair = (np.array(match[:2]) - self.unknowns[first : first + 2]) / self.gains[first : first + 2]
                found.append((first, pair[0], pair[1], match[2]))
        return found

    def likeness(self, matches: list[tuple[int, float, float, float]]) -> _Observations:
        """Matched states are one state, but for the slope of the anatomy. Linearised about the present gains."""
        table = np.reshape(matches, (-1, 4))
        pairs, rows, signs = table[:, 0].astype(int), np.arange(len(table))[:, None], np.array([1, -1])
        places = pairs[:, None] + (0, 1)
        swings = self.gains[places] * table[:, 1:3]
        matrix, residuals = np.zeros((len(table), 2 * self._count)), (self.unknowns[places] + swings) @ signs
        # Misses are measured in the pair's own millimetres, so that lowering both gains earns nothing.
        matrix[rows, places], matrix[rows, self._count + places] = signs, signs * swings - residuals[:, None] / 2
        to_mm = np.sqrt((self._spans_mm / self.gains)[places].prod(axis=1))

        # Organs that cross the slices, as they do coronal and axial ones, make neighbours alike at other levels.
        _, coronal, axial = np.abs(self._slab.grid.normal)
        gaps = np.diff(self._depths_mm)[pairs]
        rough = (0.03 + 4 * (1 - table[:, 3]) ** 2) * (1 + 2 * coronal) + 0.04 * axial * gaps
        covariance = np.outer(rough, rough) * (pairs[:, None] == pairs) + np.diag((0.15 + 0.5 * rough) ** 2)
        covariance += self._anatomy(pairs, 0.15 + 0.25 * coronal + 0.2 * axial, _SLOPE_REACH_MM)
        covariance += np.outer(gaps, gaps) * (0.05 + 0.3 * coronal + 2 * axial) ** 2
        return _Observations(matrix * to_mm[:, None], (matrix @ self.unknowns - residuals) * to_mm, covariance)

    def solve(self, observations: list[_Observations], timeline: Timeline | None) -> None:
        matches = self.matches()
        crossings = None if timeline is None else self.crossings(timeline)
        for step in range(_STEPS):
            parts = [each.normal_equations(self.unknowns, step > 1) for each in (*observations, self.likeness(matches))]
            if crossings is not None:
                parts.append(self._smoothness(*crossings))
            matrix, gradient = (np.sum(terms, axis=0) for terms in zip(*parts, strict=True))
            if step % 3 == 0:
                variation = self._variation_prior(matrix, gradient)
            prior, prior_gradient = variation.normal_equations(self.unknowns, step > 1)
            self.unknowns += np.linalg.solve(matrix + prior, gradient + prior_gradient).clip(-0.5, 0.5)

    def crossings(self, timeline: Timeline) -> tuple[sparse.csr_array, np.ndarray]:
        """The rows of the timeline's predictor that lead from one position into another, and their deviations."""
        matrix, deviations = timeline.predictor(self.levels)
        used = abs(matrix)
        crossing = np.abs(used @ self.owners / used.sum(axis=1) - self.owners) > 0.005
        rows = np.flatnonzero(crossing & (used @ ~self._usable < 0.05) & (deviations < 0.6 * self.levels.std()))
        return matrix[rows], deviations[rows]

    def _smoothness(self, matrix: sparse.csr_array, deviations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        frames = np.arange(len(self.owners))
        of_zeros, of_logs = (
            sparse.csr_array((values, (frames, self.owners)))
            for values in (np.ones(len(frames)), self.gains[self.owners] * self._own)
        )
        # Surprise is measured against the local gain, or a flat signal would be the least surprising of all.
        shares = sparse.diags_array(1 / abs(matrix).sum(axis=1)) @ abs(matrix) @ of_zeros
        scale = sparse.diags_array(1 / (deviations * np.exp(shares @ np.log(self.gains))))
        residuals = scale @ matrix @ (self.levels - self.levels.mean())
        slopes = sparse.hstack(
            [scale @ matrix @ of_zeros, scale @ matrix @ of_logs - sparse.diags_array(residuals) @ shares]
        )
        # These are the weights of Student's t, so that a cough or a jump of the clock counts for little.
        weighted = slopes.T @ sparse.diags_array(4 / (4 + residuals**2))
        return (weighted @ slopes).toarray(), -(weighted @ residuals)


def _ridge(first: np.ndarray, second: np.ndarray, likeness: np.ndarray) -> list[tuple[float, float, float]]:
    """Where ``likeness`` (first, second) peaks across its diagonal, in the lower and in the upper half of the ridge."""
    apart, middle = first[:, None] - second, (first[:, None] + second) / 2

    def peak(chosen: np.ndarray) -> tuple[float, float] | None:
        if chosen.sum() < 20:
            return None
        step, lowest = 0.01, apart[chosen].min()
        bins = ((apart[chosen] - lowest) / step).astype(int).clip(max=2000)
        counts, sums = (
            ndimage.gaussian_filter1d(np.bincount(bins, weights), 5.0, mode="constant")
            for weights in (np.ones(len(bins)), likeness[chosen].astype(float))
        )
        curve = sums / (counts + 1e-3)
        best = int(curve.argmax())
        inside = 6 <= best < len(curve) - 6
        return (lowest + (best + 0.5) * step, float(curve[best])) if inside and curve[best] > _LEAST_LIKENESS else None

    if (whole := peak(np.ones(apart.shape, bool))) is None:
        return []
    near = np.abs(apart - whole[0]) < 0.1
    halfway = np.percentile(middle[near], (2, 98)).mean() if near.any() else 0.0
    found = []
    for half in (middle < halfway, middle >= halfway):
        if (match := peak(half & (np.abs(apart - whole[0]) < 0.35))) and (half & near).any():
            level = float(middle[half & near].mean())
            found.append((level + match[0] / 2, level - match[0] / 2, match[1]))
    return found


def align(
    slab: Slab, signals: Sequence[SliceSurrogate], own: np.ndarray, spans_mm: np.ndarray, usable: np.ndarray
) -> Alignment:
    """Align ``own``, the signals of ``slab.watched`` end to end, each scaled from its ``spans_mm`` to about 0 to 1."""
    problem = _Problem(slab, signals, own, spans_mm, usable)
    times = slab.times_s
    together, observations = Timeline(times, np.zeros(len(times), int)), [problem.motion()]
    problem.solve(observations, None)
    shared = _follows_clock(together, problem.levels, problem.owners)
    for _ in range(2):
        problem.solve(observations, together if shared else None)
    timeline = together if shared else Timeline(times, problem.owners)
    return Alignment(_fused(timeline, problem.levels, problem.owners, usable), problem.gains, shared)


def _follows_clock(timeline: Timeline, levels: np.ndarray, owners: np.ndarray) -> bool:
    """Whether frames that are close in time agree across positions. Each series may have begun its own clock at 0."""
    order = timeline.order
    close = np.flatnonzero((np.diff(owners[order]) != 0) & (np.diff(timeline.times_s[order]) < 0.7))
    if not len(close):
        return False
    steps = np.abs(levels[order[close + 1]] - levels[order[close]])
    by_chance = np.abs(np.quantile(levels, np.linspace(0.02, 0.98, 25))[:, None] - levels[order[close]]).mean()
    own = np.flatnonzero(np.diff(owners) == 0)
    brief = own[np.diff(timeline.times_s)[own] < 0.7]
    usual = np.abs(np.diff(levels)[brief]).mean() if len(brief) else 0.0
    return bool(steps.mean() < max(0.7 * by_chance, (usual + by_chance) / 2))


def _fused(timeline: Timeline, levels: np.ndarray, owners: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Levels in which a position that shows little, and a frame that shows nothing, follow the frames around them."""
    matrix, deviations = timeline.predictor(levels)
    precision = (matrix.T @ sparse.diags_array(deviations**-2.0) @ matrix).tocsc()
    seen = fused = levels - levels.mean()
    for _ in range(3):
        surprises = np.abs(seen - fused + precision @ fused / precision.diagonal())
        noise = 1.5 * ndimage.median(surprises, owners, np.arange(owners.max() + 1))
        weights = usable / ((noise**2 - (1.5 * np.median(noise[owners[usable]])) ** 2).clip(0) + 0.002**2)[owners]
        fused = spsolve(precision + sparse.diags_array(weights).tocsc(), weights * seen)
    return fused + levels.mean()
