"""Whether a recording shows enough of the breathing for any figure to rest on it."""

from __future__ import annotations

import numpy as np

from motionmodel.errors import InputError
from motionmodel.methods.table import METHODS
from motionmodel.motion import TrackedMotion

_LEAST_FRAMES = 10
_LEAST_SECONDS = 3.0
_LEAST_TRUSTED_SHARE = 0.45
"""Just under a half, since a target may show in only one of two planes that take turns."""
_TURN_S = 1.2
"""How long a breath takes to turn round. A target that leaves at speed v, and is gone for T, gets v T / 4 further."""
_SPEED_OVER_S = 0.25
_HIDDEN_MM, _HIDDEN_SHARE = 1.5, 0.12


def require_breathing(result: TrackedMotion) -> None:
    """Refuse a result in which no breath was measured. A user's own estimator is taken at its word."""
    if result.method in METHODS and METHODS[result.method].weights and not result.image_corrected:
        raise InputError(
            f"The method '{result.method}' only predicts motion, and nothing made it agree with the cine.",
            "track again with each frame correcting it, or with the default method",
        )
    times = result.states.times_s[result.states.ok]
    if len(times) < _LEAST_FRAMES or np.ptp(times) < _LEAST_SECONDS:
        raise InputError(
            f"The cine has {len(times)} trusted frame(s), over {np.ptp(times) if len(times) else 0:.1f} s, which is "
            "too little to have measured a breath.",
            "track a cine of several breaths",
        )


def require_most(subject: str, ok: np.ndarray) -> None:
    """Refuse what is trusted in too few frames. ``subject`` starts the message."""
    if ok.mean() < _LEAST_TRUSTED_SHARE or ok.sum() < _LEAST_FRAMES:
        raise _hidden(subject, f"is untrusted in {(~ok).sum()} of {len(ok)} frames ({1 - ok.mean():.0%})")


def require_extremes(name: str, times_s: np.ndarray, depths_mm: np.ndarray, ok: np.ndarray) -> None:
    """Refuse a target that was lost, or found again, at a speed that would take it beyond all that was seen.

    Trackers fail first in deep breaths, so the frames that are left out are seldom a fair sample.
    """
    times, depths = times_s[ok], depths_mm[ok]
    before = np.flatnonzero(np.diff(np.flatnonzero(ok)) > 1)
    edges, inwards = np.concatenate([before, before + 1]), np.repeat([-_SPEED_OVER_S, _SPEED_OVER_S], len(before))
    lengths = np.tile(np.diff(times)[before], 2)
    if not ok[-1]:
        edges, inwards, lengths = (
            np.append(*both) for both in ((edges, -1), (inwards, -_SPEED_OVER_S), (lengths, times_s[-1] - times[-1]))
        )
    speeds = (depths[edges] - np.interp(times[edges] + inwards, times, depths)) / _SPEED_OVER_S
    reached = depths[edges] + speeds * np.minimum(lengths, _TURN_S) / 4
    beyond = np.maximum(reached - depths.max(), depths.min() - reached)
    if beyond.max(initial=0) > max(_HIDDEN_MM, _HIDDEN_SHARE * np.ptp(depths)):
        when = times[edges[beyond.argmax()]] - times_s[0]
        raise _hidden(repr(name), f"is untrusted near {when:.1f} s, while it moves fast at the very edge of its range")


def _hidden(subject: str, why: str) -> InputError:
    return InputError(
        f"{subject} {why}. Untrusted frames could hide the target's extremes, so this cine gives no ITV or margin.",
        "track a cine in which it stays in view",
        "report on the 4D image alone",
    )
