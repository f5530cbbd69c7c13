"""Scoring ``radius95_mm``."""

import numpy as np

from Testing.benchmarks.rows import Row


def radius_rows(name, errors, radii, covers=(92, None), most_times_error=3.5):
    """How many of ``errors`` lie within their ``radii``, and how large those are."""
    errors, radii = np.hstack(errors), np.hstack(radii)
    yield Row(f"{name}: within `radius95_mm`", 100 * np.mean(errors <= radii), "%", *covers)
    yield Row(f"{name}: mean radius over mean error", radii.mean() / errors.mean(), "×", at_most=most_times_error)
