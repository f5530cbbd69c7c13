"""Patient models made by sampling a network on the patient's anatomy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from motionmodel.imaging import BackwardField, Grid
from motionmodel.imaging.sampling import gradient
from motionmodel.modelling.modes import BasisGrid, build_model
from motionmodel.modelling.tuning import PriorScales
from motionmodel.motion import Basis, PatientModel, Prior
from motionmodel.networks import base
from motionmodel.networks.catalogue import NETWORKS, weights_file
from motionmodel.networks.devices import network_device
from motionmodel.networks.inputs import upright_plane
from motionmodel.networks.motion import MotionNetwork
from motionmodel.networks.patient import NetworkView, PatientNetwork, patient_network

_PROBES = 60
_RANK = 64
_DRAWS = 50
_PATH_DEPTHS = np.arange(-1.2, 2.5, 0.2)
_ERROR_AT_REST_MM = 1.0
_EXTRA_MODES = 4
_FREEDOM = PriorScales(gain=0.15, organs=0.08, wall=0.06, rigid=0.12, length_mm=55.0, unexplained=0.14, modes=56)


def _vectors(fields: Tensor) -> np.ndarray:
    """(..., 3, k, j, i) as (n, k, j, i, 3)."""
    return fields.flatten(0, -5).movedim(1, -1).contiguous().numpy()


def _varied(patient: PatientNetwork, view: NetworkView, count: int) -> np.ndarray:
    depths = np.random.default_rng(0).permutation(np.linspace(-0.5, 2.2, count))
    return _vectors(patient.fields(view, *patient.probes(view, depths, 1.0)))


def _expected_errors(network: MotionNetwork) -> tuple[float, float]:
    """The share of the breath that a network gets wrong, and by how many voxels it misplaces a change in the field.

    They were set on the real livers of the ``networks`` benchmark.
    """
    if network.config.own_modes:
        return 0.08, 0.5
    return (0.15, 1.3) if network.config.frame_skip else (0.33, 0.5)


class NetworkSpan:
    """A model whose modes span what the network can say of this patient, so that a field is kept as a few numbers.

    ``factor`` is the root of the covariance of the network's own 50 samples, in a breath of depth 1.
    """

    def __init__(self, patient: PatientNetwork, views: Sequence[NetworkView]) -> None:
        box, given = patient.box, patient.model
        layout = BasisGrid(box, np.ones(box.shape, np.float32))
        path = _vectors(patient.fields(views[0], *patient.probes(views[0], _PATH_DEPTHS))[:, 0])
        frames, sigmas = patient.probes(views[0], np.ones(1))
        deviations = _vectors(patient.deviations(views[0], frames[0], sigmas[0], _DRAWS))
        varied = [_varied(patient, view, -(-_PROBES // len(views))) for view in views]
        modes = layout.principal(np.concatenate([path, deviations, *varied]), _RANK)
        self._dual = torch.from_numpy(
            np.moveaxis(modes, -1, 1).reshape(len(modes), -1).T / np.float32(layout.weights.size)
        )

        coefficients, spread = layout.products(path, modes), layout.products(deviations, modes)
        root = np.linalg.cholesky((spread.T @ spread / len(spread) + 1e-8 * np.eye(len(modes)))[::-1, ::-1])
        self.factor = root[::-1, ::-1].astype(np.float32)
        prior = Prior(_PATH_DEPTHS, coefficients.astype(np.float32), np.zeros(len(modes)), np.zeros(len(modes)))
        breath = np.tensordot(prior.at(1.0) - prior.at(0.0), modes, 1)
        motion = np.linalg.norm(breath, axis=-1)
        share, voxels = _expected_errors(patient.network)
        blur = ((gradient(breath, box) * box.spacing * voxels) ** 2).sum(axis=(-1, -2))
        per_depth = share**2 * (0.5 * motion**2 + 0.5 * np.percentile(motion, 90) ** 2) + blur
        unexplained = np.stack([np.full(box.shape, _ERROR_AT_REST_MM**2), per_depth], -1, dtype=np.float32)
        basis = Basis(box, np.ascontiguousarray(np.moveaxis(modes, 0, -1)))
        phases = np.zeros((1, len(modes)), np.float32)
        self.model = PatientModel(given.reference, basis, prior, unexplained, "volume", phases)

    def coefficients(self, fields: Tensor) -> np.ndarray:
        """(n, rank) for ``fields`` (n, 3, k, j, i)."""
        return (fields.flatten(1) @ self._dual).numpy()


def _population_breath(
    patient: PatientNetwork, views: Sequence[NetworkView], layout: BasisGrid
) -> tuple[np.ndarray, np.ndarray]:
    """The network's backward field in a breath of depth 1, and the main ways that it varies, on the layout's grid."""
    box, breaths, deviations = patient.box, [], []
    for view in views:
        frames, sigmas = patient.probes(view, np.array([0.0, 1.0]))
        rest, inhale = _vectors(patient.fields(view, frames, sigmas)[:, 0])
        breaths.append(inhale - rest)
        deviations.append(_vectors(patient.deviations(view, frames[1], sigmas[1], _DRAWS)))
    even, pooled = BasisGrid(box, np.ones(box.shape, np.float32)), np.concatenate(deviations)
    modes = even.principal(pooled, _EXTRA_MODES - 1)
    sizes = np.sqrt(np.mean(even.products(pooled, modes) ** 2, axis=0))
    fields = [np.mean(breaths, axis=0), *(size * mode for size, mode in zip(sizes, modes, strict=True))]
    points = layout.grid.points()
    on_layout = np.array([BackwardField(field.astype(np.float32), box).at(points) for field in fields])
    return on_layout[0], on_layout[1:]


def correctable_model(patient: PatientNetwork, views: Sequence[NetworkView]) -> PatientModel:
    """A model for the image to correct, with the network's breath as its prior.

    Where the patient's own breath was measured, that stays the prior, and the network adds ways to depart from it.
    """
    given = patient.model
    own = given.own_field(given.prior.at(1.0) - given.prior.at(0.0))
    if not given.has_measured_breath:
        layout = BasisGrid.of(given.reference)
        breath, deviations = _population_breath(patient, views, layout)
        forward = BackwardField(breath, layout.grid).inverse().vectors
        towards_generic = 0.7 * (own.at(layout.grid.points()) - breath)
        model = build_model(
            given.reference, layout, forward, "volume", _FREEDOM, local_modes=[towards_generic, *deviations]
        )
        return replace(model, phases=np.zeros((1, model.basis.size), np.float32))

    breath, deviations = _population_breath(patient, views, BasisGrid(own.grid, np.ones(own.grid.shape, np.float32)))
    added = np.stack([0.1 * (breath - own.vectors), *(0.5 * deviations)], -1)
    prior, count = given.prior, added.shape[-1]

    def longer(values: np.ndarray, fill: float = 0.0) -> np.ndarray:
        return np.concatenate([values, np.full((*values.shape[:-1], count), fill, values.dtype)], -1)

    return replace(
        given,
        basis=replace(given.basis, modes=np.concatenate([given.basis.modes, added], -1)),
        prior=Prior(prior.depths, longer(prior.path), longer(prior.at_rest), longer(prior.per_depth, 1.0)),
        phases=longer(given.phases),
    )


def population_model(generic: PatientModel, weights: Path | str, device: str | None = None) -> PatientModel:
    """The model of one volume, with a network's prior instead. ``weights`` is a file, or the name of shipped ones."""
    shipped = str(weights) in NETWORKS and not Path(weights).exists()
    network = base.load(weights_file(str(weights), None if shipped else Path(weights)), network_device(device))
    breath = generic.own_field(generic.prior.at(1.0))
    centre = np.average(breath.grid.points().reshape(-1, 3), 0, (breath.vectors**2).sum(axis=-1).ravel() ** 2)
    patient = patient_network(network, generic, centre)
    planes: list[Grid] = [upright_plane(normal, centre, 128, 4.0) for normal in np.eye(3)[:2]]
    return correctable_model(patient, [patient.view(plane) for plane in planes])
