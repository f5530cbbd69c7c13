"""``rigid``: the exhale-to-inhale rigid transform, scaled by how much more a frame resembles the inhale.

Mezheritsky et al. 2021, section 2.2.1.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from motionmodel.imaging import Frame, Volume, apply_affine
from motionmodel.matching.features import is_blank
from motionmodel.methods.baselines.trust import LastTrusted
from motionmodel.methods.table import TrackingInputs
from motionmodel.motion import Basis, MotionState, PatientModel, Prior
from motionmodel.tracking.estimator import ByPlane
from motionmodel.tracking.rigid_breath import RigidBreath
from motionmodel.tracking.slice_to_volume import SliceToVolume
from motionmodel.tracking.verdict import Verdict

_SIGMA_DEVIATION = 0.2


def _rigid_model(model: PatientModel, breath: RigidBreath) -> PatientModel:
    """``model`` with two modes, the rigid exhale and the rigid inhale, mixed as (1 − σ, σ)."""
    points = model.basis.grid.points()
    modes = np.stack([apply_affine(matrix, points) - points for matrix in breath.backward], -1, dtype=np.float32)

    def mix(depths: np.ndarray) -> np.ndarray:
        low, high = model.prior.depth(breath.ends)
        sigmas = (depths - low) / (high - low)
        return np.column_stack([1 - sigmas, sigmas]).astype(np.float32)

    depths = np.arange(-2.0, 2.1, 0.25)
    rigid = modes[..., 1] - modes[..., 0]
    bending = rigid - model.own_field(breath.ends[1] - breath.ends[0]).vectors
    unexplained = model.unexplained + np.stack(
        [_SIGMA_DEVIATION**2 * (rigid**2).sum(axis=-1), (bending**2).sum(axis=-1)], axis=-1
    )
    return replace(
        model,
        basis=Basis(model.basis.grid, modes),
        prior=Prior(depths, mix(depths), np.zeros(2), np.zeros(2)),
        unexplained=unexplained,
        phases=mix(model.prior.depth(model.phases)),
    )


class RigidEstimator:
    """Moves the whole patient as one. The deformable model only judges whether a frame shows this patient."""

    def __init__(self, request: TrackingInputs) -> None:
        assert request.model is not None
        full, setup = request.model, request.placement
        self._breath, self._path, self._undo = RigidBreath(full), full.prior.path, np.linalg.inv(setup)
        self._planes = ByPlane(lambda plane: (SliceToVolume(full, plane, edges=False), Verdict()))
        self.model = _rigid_model(full, self._breath)
        self._trusted = LastTrusted(self.model, setup)

    def estimate(self, frame: Frame) -> MotionState:
        if is_blank(frame.image.data):
            return self._trusted.state(frame.time_s)
        image = Volume(frame.image.data, frame.image.grid.transformed(self._undo))
        view, verdict = self._planes[image.grid]
        features = view.features(image.data[0])
        step = view.nearest_step(features)
        agreement = view.fit(features, step, self._path[step], max_iterations=3).agreement
        sigma = self._breath.sigma(image)
        return self._trusted.state(
            frame.time_s, np.array([1 - sigma, sigma]), verdict.judge(agreement), agreement.match
        )
