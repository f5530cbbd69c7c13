"""A tracked cine."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Landmarks, Roi
from motionmodel.imaging.reprs import short_repr
from motionmodel.motion.local import ARRAYS, INFERRED, LOST, STATUSES, LocalMotion
from motionmodel.motion.model import PatientModel
from motionmodel.motion.provenance import Provenance
from motionmodel.motion.state import MotionState
from motionmodel.motion.targets import Located, Targets

_BY_HORIZON = ("positions", "variances")
_FRAMES_AT_ONCE = 1024
_MOST_VALUES_IN_MEMORY = 50_000_000


def _zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """In memory, or on disk for the dense fields of a long cine."""
    if math.prod(shape) <= _MOST_VALUES_IN_MEMORY:
        return np.zeros(shape, dtype)
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=shape)


@dataclass(frozen=True, eq=False)
class StateTable:
    """The ``MotionState`` of every frame and horizon, as compact arrays.

    Attributes:
        times_s, ok, match: (frames,)
        horizons_ms: (horizons,) increasing from 0.
        coefficients, deviations: (frames, horizons, size); the deviations are float16.
        factors: (frames, rank (rank + 1) / 2) float16, the upper triangles.
        setups: (frames, 4, 4)
        local: Each array leads with frames, and ``positions`` and ``variances`` then with horizons.
    """

    times_s: np.ndarray
    horizons_ms: np.ndarray
    coefficients: np.ndarray
    deviations: np.ndarray
    factors: np.ndarray
    setups: np.ndarray
    ok: np.ndarray
    match: np.ndarray
    local: LocalMotion | None = None
    __repr__ = short_repr

    @classmethod
    def empty(cls, frames: int, horizons_ms: Sequence[float], like: MotionState) -> StateTable:
        """Room for states of the same sizes as ``like``."""
        size, rank, local = len(like.coefficients), len(like.factor), like.local
        if local:
            leading = {name: (frames, len(horizons_ms))[: 1 + (name in _BY_HORIZON)] for name in ARRAYS}
            arrays = ((leading[name], getattr(local, name)) for name in ARRAYS)
            local = LocalMotion(local.layout, *(_zeros((*lead, *array.shape), array.dtype) for lead, array in arrays))
        return cls(
            times_s=np.zeros(frames),
            horizons_ms=np.array(horizons_ms, np.float64),
            coefficients=_zeros((frames, len(horizons_ms), size), np.float32),
            deviations=_zeros((frames, len(horizons_ms), size), np.float16),
            factors=np.zeros((frames, rank * (rank + 1) // 2), np.float16),
            setups=np.zeros((frames, 4, 4)),
            ok=np.zeros(frames, bool),
            match=np.zeros(frames, np.float32),
            local=local,
        )

    @cached_property
    def _triangle(self) -> np.ndarray:
        rank = int(np.sqrt(2 * self.factors.shape[1]))
        return np.triu(np.ones((rank, rank), bool))

    def put(self, frame: int, states: Sequence[MotionState]) -> None:
        """Store one frame's states, one for each horizon."""
        now = states[0]
        self.times_s[frame], self.ok[frame], self.match[frame] = now.time_s, now.ok, now.match
        self.setups[frame], self.factors[frame] = now.setup, now.factor[self._triangle]
        for horizon, state in enumerate(states):
            self.coefficients[frame, horizon], self.deviations[frame, horizon] = state.coefficients, state.deviations
            for name in (_BY_HORIZON if horizon else ARRAYS) if self.local else ():
                getattr(self.local, name)[(frame, horizon) if name in _BY_HORIZON else frame] = getattr(
                    state.local, name
                )

    def get(self, frame: int, horizon: int) -> MotionState:
        factor = np.zeros(self._triangle.shape, np.float32)
        factor[self._triangle] = self.factors[frame]
        local = self.local and LocalMotion(
            self.local.layout,
            *(getattr(self.local, n)[(frame, horizon) if n in _BY_HORIZON else frame] for n in ARRAYS),
        )
        return MotionState(
            float(self.times_s[frame]),
            float(self.horizons_ms[horizon]),
            self.coefficients[frame, horizon],
            factor,
            self.deviations[frame, horizon].astype(np.float32),
            self.setups[frame],
            bool(self.ok[frame]),
            float(self.match[frame]),
            local,
        )


@dataclass(frozen=True, eq=False)
class Trajectories:
    """Where targets are at ``times_s + horizon_ms``, given the frames up to ``times_s``.

    ``positions`` is (frames, targets, 3) in LPS mm, ``radii95_mm`` is (frames, targets), and ``ok`` (frames,) is
    False where the frame is untrusted or any target is lost. ``statuses`` (frames, targets) index ``STATUSES``.
    """

    labels: tuple[str, ...]
    times_s: np.ndarray
    horizon_ms: float
    positions: np.ndarray
    radii95_mm: np.ndarray
    ok: np.ndarray
    statuses: np.ndarray | None = None
    __repr__ = short_repr

    @classmethod
    def of(cls, labels: tuple[str, ...], states: StateTable, horizon_ms: float, found: Located) -> Trajectories:
        ok = states.ok & (found.statuses != LOST).all(axis=1)
        return cls(labels, states.times_s, horizon_ms, found.positions, found.radii95_mm, ok, found.statuses)

    @property
    def status(self) -> np.ndarray:
        """(frames, targets) ``measured``, ``inferred`` or ``lost``. Every target of an untrusted frame is lost."""
        unsaid = np.where(self.ok, INFERRED, LOST)[:, None].repeat(len(self.labels), axis=1)
        return np.array(STATUSES)[unsaid if self.statuses is None else self.statuses]

    @property
    def target_ok(self) -> np.ndarray:
        """(frames, targets) whether each target's own position can be trusted."""
        return self.status != STATUSES[LOST]


@dataclass(frozen=True, eq=False)
class TrackedMotion:
    """A model and its state in every frame of a cine.

    ``landmarks`` and ``rois`` lie on the model's reference. ``planes`` are the cine's grids, in the room. A model
    that a trace drove has none, and its frames are the trace's samples.
    ``dataclasses.replace`` gives the same motion with other annotations, which are inferred from the DVF.
    """

    model: PatientModel
    states: StateTable
    planes: tuple[Grid, ...]
    landmarks: Landmarks = Landmarks()
    rois: tuple[Roi, ...] = ()
    method: str = "default"
    image_corrected: bool = False
    method_statement: str = ""
    provenance: Provenance = field(default_factory=Provenance)
    __repr__ = short_repr

    @property
    def is_from_trace(self) -> bool:
        """Whether an external trace drove the model, so that all of the motion is inferred."""
        return not self.planes

    @property
    def statement(self) -> str:
        """Which of this motion is measured and which is assumed, for the user."""
        return self.method_statement or self.model.statement

    def __len__(self) -> int:
        return len(self.states.times_s)

    def horizon_index(self, horizon_ms: float) -> int:
        matches = np.flatnonzero(np.isclose(self.states.horizons_ms, horizon_ms))
        if not len(matches):
            tracked = ", ".join(f"{horizon:g}" for horizon in self.states.horizons_ms)
            raise InputError(f"The result has no horizon of {horizon_ms:g} ms. Choose one of {tracked}.")
        return int(matches[0])

    def state(self, frame: int, horizon_ms: float = 0.0) -> MotionState:
        if not 0 <= frame < len(self):
            raise InputError(f"The result has no frame {frame}. Choose one from 0 to {len(self) - 1}.")
        return self.states.get(frame, self.horizon_index(horizon_ms))

    def trajectories(self, horizon_ms: float = 0.0) -> Trajectories:
        """Of the landmarks, then of each region's centroid."""
        targets, horizon = Targets(self.model, self.landmarks, self.rois), self.horizon_index(horizon_ms)
        runs = (range(first, min(first + _FRAMES_AT_ONCE, len(self))) for first in range(0, len(self), _FRAMES_AT_ONCE))
        parts = [targets.locate([self.states.get(frame, horizon) for frame in frames]) for frames in runs]
        found = Located(*map(np.concatenate, zip(*parts, strict=True)))
        return Trajectories.of(targets.labels, self.states, horizon_ms, found)

    def depths(self, horizon_ms: float = 0.0) -> np.ndarray:
        """The depth of breath in each frame: 0 is the reference.

        With a 3D model, 1 is the breath that it saw. For a cine alone it is the main component of the whole
        recording, scaled so that a usual breath spans 1, and it rises as tissue moves towards the feet.
        """
        coefficients = self.states.coefficients[:, self.horizon_index(horizon_ms)]
        if self.model.is_3d and len(self.model.prior.depths) > 1:
            return self.model.prior.depth(coefficients)
        trusted = self.states.coefficients[self.states.ok | ~self.states.ok.any(), 0]
        some = trusted[:: max(1, len(trusted) // 300)]
        axis = np.linalg.svd(some - some.mean(axis=0), full_matrices=False)[2][0]
        back = self.model.own_field(axis).vectors.reshape(-1, 3).mean(axis=0)
        # An image with no patient orientation is taken to have the feet at its bottom.
        towards_feet = back[2] if abs(self.planes[0].normal[2]) < 0.9 else -back @ self.planes[0].direction[:, 1]
        span = np.ptp(np.percentile(trusted @ axis, (5, 95)))
        return coefficients @ axis / np.copysign(max(span, 1e-3), towards_feet)
