"""Telling an average or a MIP of the phases from a phase."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy

from motionmodel.errors import InputError, give
from motionmodel.imaging import Volume
from motionmodel.motion.model import PatientModel

_POINTS = 40_000
_TELLING_SHARE = 0.1
_NEARER = 0.75
_NEARER_THE_AVERAGE = 0.9
"""Averaging also removes noise, so the average of noisy phases can be a little nearer a clean phase than any is."""
_AS_WIDE = 0.85
"""On the POPI 4D-CT, the phases that best mix into its average are spread as widely as all are. Those that mix into any
one phase are at most half as wide, and into its mid-position image 0.7 as wide."""


def projection_kind(model: PatientModel, image: Volume, phases: Sequence[Volume] = ()) -> str | None:
    """``average``, ``MIP`` or ``MinIP`` if ``image`` is clearly more like that than like any one phase.

    They are compared where the phases differ most. Without the ``phases``' own images, the model predicts them.
    """
    grid = model.reference.grid
    points = grid.to_world(np.random.default_rng(0).integers(grid.size, size=(_POINTS, 3)))
    points = points[image.grid.contains(points)]
    if len(model.phases) < 3 or len(points) < _POINTS / 10:
        return None
    predicted = (model.reference.sample(model.own_field(phase).map(points)) for phase in model.phases)
    stack = np.array([phase.sample(points) for phase in phases] or list(predicted))
    telling = np.argsort(-np.ptp(stack, axis=0))[: int(_TELLING_SHARE * len(points))]
    stack, values = stack[:, telling], image.sample(points[telling])
    nearest = np.abs(stack - values).mean(axis=1).min()
    for name, made in (("MIP", stack.max(axis=0)), ("MinIP", stack.min(axis=0))):
        if np.abs(made - values).mean() < _NEARER * nearest:
            return name
    if np.abs(stack.mean(axis=0) - values).mean() >= _NEARER_THE_AVERAGE * nearest:
        return None
    # Anything smooth is near the average. Only a blur over the whole breath needs every depth to explain it.
    mix, depths = scipy.optimize.nnls(stack.T.astype(float), values.astype(float))[0], model.prior.depth(model.phases)
    return "average" if mix.any() and np.cov(depths, aweights=mix, ddof=0) > _AS_WIDE**2 * depths.var() else None


def refuse_projection(name: object, model: PatientModel, image: Volume, phases: Sequence[Volume] = ()) -> None:
    """What was drawn on ``image`` cannot be carried if that shows no one moment of the breath."""
    if kind := projection_kind(model, image, phases):
        raise InputError(
            f"{name} belongs to the {kind} of the phases, where a tumour is smeared over its path. Carrying it "
            "would count the breathing twice.",
            "draw the target on one phase",
            give("drawn_on_phase", "the phase that it was really drawn on"),
        )
