"""The forecaster's last few seconds of samples."""

import math

import numpy as np

_ROWS = 256
_FINEST_S = 0.015
_RESTART_S = 0.5


class History:
    """Samples on a clock, ``now_s``, that starts at 0 and never runs backwards. The first sample extends backwards."""

    def __init__(self, stamp_s: float, values: np.ndarray) -> None:
        self.now_s, self._stamp_s, self._usual_step_s = 0.0, stamp_s, 0.0
        self._times = np.arange(1.0 - _ROWS, 1.0)
        # The times are kept in order for interpolation; the rows, which are large, form a ring.
        self._rows, self._newest = np.tile(values, (_ROWS, 1)), 0
        self._ranks = np.arange(1.0, _ROWS + 1)

    @property
    def latest(self) -> np.ndarray:
        return self._rows[self._newest]

    def tick(self, stamp_s: float) -> float:
        """Advance the clock to a timestamp, and return the step.

        A stamp that repeats, or is a little early, means the same instant. One that is missing or far too early
        means that the source's clock restarted, and counts as a usual step.
        """
        step_s = float(stamp_s - self._stamp_s)
        if -_RESTART_S < step_s <= 0:
            return 0.0
        if not 0 < step_s < math.inf:
            step_s = self._usual_step_s
        self._usual_step_s += (min(step_s, _RESTART_S) - self._usual_step_s) * (0.1 if self._usual_step_s else 1)
        # Capped, so that one wild stamp cannot use up the clock's precision.
        step_s = min(step_s, 60.0)
        self._stamp_s, self.now_s = stamp_s, self.now_s + step_s
        return step_s

    def append(self, values: np.ndarray) -> None:
        """Store the sample of ``now_s``. Very fast sources are thinned, so that the rows always span the lags."""
        if self.now_s > self._times[-1] and self._times[-1] - self._times[-2] >= _FINEST_S:
            self._times[:-1] = self._times[1:]
            self._newest = (self._newest + 1) % _ROWS
        self._times[-1], self._rows[self._newest] = self.now_s, values

    def at(self, times_s: np.ndarray) -> np.ndarray:
        """The values (times, channels), interpolated linearly."""
        position = np.interp(times_s, self._times, self._ranks) + self._newest
        before = position.astype(int)
        rows, rise = self._rows.take(before, 0, mode="wrap"), self._rows.take(before + 1, 0, mode="wrap")
        rise -= rows
        rise *= (position - before)[:, None]
        rows += rise
        return rows

    def shift(self, offset: np.ndarray) -> None:
        self._rows += offset

    def bend(self, since_s: float, offset: np.ndarray) -> None:
        """Move the samples after ``since_s`` by a share of ``offset`` that grows to all of it at present."""
        later = np.flatnonzero(self._times > since_s)
        shares = (self._times[later] - since_s) / (self.now_s - since_s)
        self._rows[(later + self._newest + 1) % _ROWS] += np.outer(shares, offset)
