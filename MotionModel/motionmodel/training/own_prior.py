"""Giving a network's frame skip the prior of one patient's model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch

from motionmodel.imaging import Volume
from motionmodel.imaging.body import body_mask
from motionmodel.modelling.modes import BasisGrid
from motionmodel.motion import PatientModel
from motionmodel.networks.base import Network
from motionmodel.networks.inputs import body_bounds, working_box
from motionmodel.networks.motion import MotionNetwork
from motionmodel.networks.motion_fit import AT_REST_MM
from motionmodel.training.model_subject import depth_range

_MODES = 32
_DEPTHS = 16
_DEEPEST = 1.5
_WEIGHT_OF_AIR = 0.03
_NARROWING = 0.2
"""The skip learned its trust from frames that are exact warps of the reference. Beside a breath that was measured, real
frames deserve less. Chosen on the ``networks`` benchmark."""


def give_own_prior(network: Network, model: PatientModel, focus: np.ndarray) -> None:
    """Set the skip's modes to the principal components of the model's breaths, for each mm of their size.

    A few hundred steps cannot teach a decoder the detail of a patient's motion, and the model holds it already. A
    network with no frame skip stays as it is. ``focus`` picks the part of a very long volume.
    """
    if not (isinstance(network, MotionNetwork) and network.config.frame_skip and network.frame_skip):
        return
    box, prior = working_box(body_bounds(model.reference), network.config.grid, focus), model.prior
    body = body_mask(model.reference)
    layout = BasisGrid(box, np.maximum(Volume(body.data > 0, body.grid).resampled(box).data, _WEIGHT_OF_AIR))
    modes = np.moveaxis(model.basis.modes_at(box.points()), -1, 0)
    low, high = depth_range(model)
    depths = np.linspace(low, low + _DEEPEST * (high - low), _DEPTHS)
    sizes = layout.amplitude(np.tensordot(prior.at(high) - prior.at(low), modes, 1)) * np.abs(depths) / (high - low)
    usual, deviations = (
        np.array([*map(f, depths)]) / (sizes[:, None] + AT_REST_MM) for f in (prior.at, prior.deviations)
    )
    deviations = deviations * (_NARROWING if model.has_measured_breath else 1.0)
    roots = np.concatenate([usual / np.sqrt(_DEPTHS), np.diag(np.sqrt(np.mean(deviations**2, axis=0)))])
    fields = np.tensordot(roots.astype(np.float32), modes, 1)
    mixes = np.linalg.eigh(layout.products(fields, fields))[1][:, ::-1][:, :_MODES]
    principal = np.tensordot(mixes.T.astype(np.float32), fields, 1)
    network.frame_skip.specialise(torch.from_numpy(np.moveaxis(principal, -1, 1).copy()))
    network.config = replace(network.config, own_modes=len(principal))
    network.record |= {"focus": np.round(focus, 1).tolist()}
