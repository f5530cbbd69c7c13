"""What a method or a baseline says of a case, in the terms in which the truth is known."""

from __future__ import annotations

from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
from threadpoolctl import threadpool_limits

from motionmodel.errors import InputError
from motionmodel.evaluation import metrics
from motionmodel.evaluation.cases import EvalCase, Instant
from motionmodel.evaluation.latent import decoder_codes
from motionmodel.evaluation.method_configs import MethodConfig
from motionmodel.imaging import Roi, apply_affine
from motionmodel.imaging.shapes import carried
from motionmodel.methods.cine import track
from motionmodel.motion.future import change_between
from motionmodel.progress import Progress, silent
from motionmodel.tracking.tracker import Update


@dataclass(frozen=True, eq=False)
class DensePrediction:
    """Of an ``Instant``: the image on its grid, and the residual (n, 3) at each point of the tissue."""

    image: np.ndarray
    residuals: np.ndarray | None
    roi: Roi | None
    figures: dict[str, float] = field(default_factory=dict)


class Prediction(Protocol):
    def positions(self, horizon_ms: float) -> tuple[np.ndarray, np.ndarray | None]:
        """(frames, landmarks, 3), and their 95% radii if it claims any."""

    def dense(self, frame: int, horizon_ms: float, true: Instant) -> DensePrediction: ...


@dataclass(frozen=True)
class NoMotion:
    case: EvalCase

    def positions(self, horizon_ms: float) -> tuple[np.ndarray, None]:
        still = apply_affine(self.case.placement, self.case.landmarks.points)
        return np.broadcast_to(still, self.case.positions.shape), None

    def dense(self, frame: int, horizon_ms: float, true: Instant) -> DensePrediction:
        image = self.case.reference.sample(apply_affine(np.linalg.inv(self.case.placement), true.image.grid.points()))
        residuals = None if true.places is None else apply_affine(self.case.placement, self.case.tissue) - true.places
        return DensePrediction(image, residuals, self.case.roi)


@dataclass(frozen=True)
class Held:
    """Perfect tracking with no forecast. Where the truth is not known in every frame, it has nothing to hold."""

    case: EvalCase

    def positions(self, horizon_ms: float) -> tuple[np.ndarray, None]:
        return self.case.positions, None

    def dense(self, frame: int, horizon_ms: float, true: Instant) -> DensePrediction:
        shown = (self.case.instant(earlier) for earlier in range(frame, -1, -1))
        last = next((one for one in shown if one.image.grid.matches(true.image.grid)), self.case.instant(frame))
        residuals = None if true.places is None or last.places is None else last.places - true.places
        return DensePrediction(last.image.sample(true.image.grid.points()), residuals, last.roi)


class Tracked:
    """A method's run through a case. With ``latent``, ``codes`` has one for each frame."""

    def __init__(
        self,
        case: EvalCase,
        config: MethodConfig,
        horizons_ms: list[float],
        weights: Path | None = None,
        latent: bool = False,
        device: str | None = None,
        progress: Progress = silent,
    ) -> None:
        self.case = case
        self.seconds: list[float] = []
        self.codes: list[np.ndarray] = []
        positions, radii = [], []
        model = case.planning.model(config.evidence) if case.planning else None
        with threadpool_limits(1, "blas"), decoder_codes() if latent and not config.correct else nullcontext() as code:

            def record(update: Update, seconds: float) -> None:
                positions.append(update.positions)
                radii.append(update.radii95_mm)
                self.seconds.append(seconds)
                if latent:
                    decoded = code() if code else None
                    self.codes.append(update.states[0].coefficients if decoded is None else decoded)

            self.result = track(
                case.cine,
                model,
                case.landmarks,
                horizons_ms=horizons_ms,
                setup=case.setup,
                method=config.method,
                weights=weights,
                correct=config.correct,
                device=device,
                progress=progress,
                on_frame=record,
            )
        self._positions, self._radii = np.stack(positions, axis=1), np.stack(radii, axis=1)
        if not np.isfinite(self._positions).all():
            raise InputError("It gave positions that are not numbers.")

    def positions(self, horizon_ms: float) -> tuple[np.ndarray, np.ndarray]:
        horizon = self.result.horizon_index(horizon_ms)
        return self._positions[horizon], self._radii[horizon]

    def dense(self, frame: int, horizon_ms: float, true: Instant) -> DensePrediction:
        case, model, state = self.case, self.result.model, self.result.state(frame, horizon_ms)
        back = model.field(state)
        if case.planning or not horizon_ms:
            image = back.pull(model.reference, true.image.grid)
        else:
            image = change_between(model, self.result.state(frame), state).pull(case.cine.images[frame])
        in_body = case.body.sample(back.grid.points() + back.vectors) >= 0.5
        return DensePrediction(
            image.data,
            None if true.places is None else back.map(true.places) - case.tissue,
            carried(case.roi, back.unmap, back.map) if case.roi and true.roi else None,
            metrics.jacobian_figures(back.jacobian().data[in_body]) if in_body.any() else {},
        )
