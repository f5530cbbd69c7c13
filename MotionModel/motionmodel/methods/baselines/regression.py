"""The PCA baselines' forecasts: a regression from a signal's last seconds to its next, refitted as samples arrive."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

import numpy as np
from scipy import optimize

from motionmodel.forecasting.history import History
from motionmodel.imaging.series import SLACK_S

STEPS_S = 0.125 * np.arange(1, 9)

Regression = Callable[[np.ndarray], np.ndarray]
"""From inputs (n, inputs) to outcomes (n, outcomes)."""

_LAGS_S = 0.2 * np.arange(1, 11)
_LEAST_SAMPLE_GAP_S = 0.09
_LEAST_SAMPLES = 20
_MOST_SAMPLES = 600
_RIDGE = 1e-3
_MEMBERS = 5
_HIDDEN = 8
_DECAY = 2e-3
_ITERATIONS = 60


def linear_filter(inputs: np.ndarray, outcomes: np.ndarray) -> Regression:
    """The least-squares filter, with a little ridge."""
    weights = np.linalg.solve(inputs.T @ inputs + _RIDGE * len(inputs) * np.eye(inputs.shape[1]), inputs.T @ outcomes)
    return lambda rows: rows @ weights


def _perceptron(inputs: np.ndarray, outcomes: np.ndarray, shares: np.ndarray, rng: np.random.Generator) -> Regression:
    """One hidden layer of tanh units, fitted to samples whose ``shares`` add up to 1."""
    split = inputs.shape[1] * _HIDDEN

    def layers(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return weights[:split].reshape(-1, _HIDDEN), weights[split:].reshape(_HIDDEN, -1)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        first, second = layers(weights)
        hidden = np.tanh(inputs @ first)
        errors = hidden @ second - outcomes
        pull = shares[:, None] * errors
        slopes = np.append(inputs.T @ (pull @ second.T * (1 - hidden**2)), hidden.T @ pull)
        return (np.vdot(pull, errors) + _DECAY * weights @ weights) / 2, slopes + _DECAY * weights

    start = rng.normal(0, 0.1, split + _HIDDEN * outcomes.shape[1])
    first, second = layers(
        optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS}).x
    )
    return lambda rows: np.tanh(rows @ first) @ second


def boosted_perceptrons(inputs: np.ndarray, outcomes: np.ndarray) -> Regression:
    """AdaBoost.R2: each perceptron attends more to the samples that the ones before it got wrong."""
    rng, shares = np.random.default_rng(0), np.full(len(inputs), 1 / len(inputs))
    members: list[Regression] = []
    votes = []
    for _ in range(_MEMBERS):
        member = _perceptron(inputs, outcomes, shares, rng)
        losses = ((member(inputs) - outcomes) ** 2).sum(axis=1)
        losses /= losses.max() + 1e-12
        average = float(np.clip(shares @ losses, 1e-6, 1.0))
        if average >= 0.5 and members:
            break
        beta = min(average / (1 - average + 1e-6), 0.99)
        members.append(member)
        votes.append(-np.log(beta))
        shares = shares * beta ** (1 - losses)
        shares /= shares.sum()
    return lambda rows: np.average([member(rows) for member in members], 0, votes)


class RefittedForecast:
    """Forecasts a few signals, which share a unit, at ``STEPS_S``. It holds them still for the first few seconds.

    ``learn`` is called again when the samples have grown by the share ``refit_after``.
    """

    def __init__(self, learn: Callable[[np.ndarray, np.ndarray], Regression], refit_after: float) -> None:
        self._learn, self._refit_after = learn, refit_after
        self._history: History | None = None
        self._waiting: deque[tuple[float, np.ndarray]] = deque()
        self._samples: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_MOST_SAMPLES)
        self._due = _LEAST_SAMPLES
        self._regression: Regression | None = None

    def update(self, time_s: float, values: np.ndarray) -> np.ndarray:
        """Take a trusted sample (signals,), and give the forecast (steps, signals)."""
        self._history = history = self._history or History(time_s, values)
        history.tick(time_s)
        history.append(values)
        while self._waiting and self._waiting[0][0] + STEPS_S[-1] <= history.now_s + SLACK_S:
            then_s, seen = self._waiting.popleft()
            self._samples.append((seen, history.at(then_s + STEPS_S) - seen[0]))
            self._due -= 1
        if self._due <= 0:
            self._refit()
        seen = np.vstack([values, history.at(history.now_s - _LAGS_S) - values])
        next_sample_s = self._waiting[-1][0] + _LEAST_SAMPLE_GAP_S if self._waiting else _LAGS_S[-1]
        if history.now_s + SLACK_S >= next_sample_s:
            self._waiting.append((history.now_s, seen))
        if self._regression is None:
            return np.tile(values, (len(STEPS_S), 1))
        return values + self._scale * self._regression(self._inputs(seen[None])).reshape(len(STEPS_S), -1)

    def _inputs(self, seen: np.ndarray) -> np.ndarray:
        return np.column_stack([(seen - self._mean).reshape(len(seen), -1) / self._scale, np.ones(len(seen))])

    def _refit(self) -> None:
        seen, changes = (np.array(part) for part in zip(*self._samples, strict=True))
        self._mean = seen.mean(axis=0)
        # The floor, in mm or pixels, keeps a breath-hold from making every later breath look enormous.
        self._scale = max(float(np.linalg.norm(seen[:, 0].std(axis=0))), 0.5)
        self._regression = self._learn(self._inputs(seen), changes.reshape(len(seen), -1) / self._scale)
        self._due = int(self._refit_after * len(seen)) + 1
