"""Seeded phantoms as subjects. Methods see only their images; the true motion is kept for scoring."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from motionmodel.evaluation.cases import EvalCase, Instant, Planning, Slicing, in_plane_case, onto, scoring_grid
from motionmodel.evaluation.summary import IN_3D
from motionmodel.imaging import Grid, Landmarks, Roi, Series, Volume
from motionmodel.imaging.shapes import carried
from motionmodel.phantom import INHALE, Phantom, breathing

_RATE_HZ = 5.0
_PHASES = 6


@dataclass(frozen=True)
class PhantomScan:
    """How a phantom breathes during its cine. The depth grows steadily from 1 to ``last_depth``."""

    duration_s: float = 30.0
    drift_mm: float = 0.0
    last_depth: float = 1.0


class PhantomSubject:
    truth = "simulated, and exact"

    def __init__(
        self, seed: int, contrast: str, session: PhantomScan, evidence: str | None, device: str | None
    ) -> None:
        self._phantom = phantom = Phantom(seed, contrast)
        self._times = np.arange(max(round(session.duration_s * _RATE_HZ), 1)) / _RATE_HZ
        shares = (self._times / session.duration_s).tolist()
        self._breaths = [
            replace(
                breath, depth=breath.depth * (1 + share * (session.last_depth - 1)), drift_mm=share * session.drift_mm
            )
            for breath, share in zip(breathing(self._times, seed), shares, strict=True)
        ]
        others: dict[str, Callable[[], Series]] = {
            "4d": partial(phantom.phases, _PHASES),
            "pair": lambda: Series([phantom.volume(INHALE)]),
        }
        self._planning = Planning(phantom.volume(), others, evidence, device)
        own, tumour = phantom.landmarks, phantom.tumour
        self._landmarks = Landmarks((*own.labels, tumour.name), np.vstack([own.points, tumour.centroid]))
        self._positions = np.array([phantom.move(self._landmarks.points, breath) for breath in self._breaths])
        self._filmed: tuple[Slicing, Series] | None = None

    def _cine(self, view: Slicing) -> Series:
        if self._filmed is None or self._filmed[0] != view:
            pixel_mm = 1.0 if self._phantom.contrast == "ultrasound" else 2.0
            planes = [self._phantom.plane(name, pixel_mm) for name in view.planes or ("sagittal",)]
            cine = self._phantom.cine(self._times, self._breaths, [view.imaged(plane) for plane in planes])
            if not view.reported:
                images = [replace(image, grid=planes[n % len(planes)]) for n, image in enumerate(cine.images)]
                cine = replace(cine, images=images)
            self._filmed = view, cine
        return self._filmed[1]

    def cases(self, view: Slicing, task: str) -> list[EvalCase]:
        cine = self._cine(view)
        if task == IN_3D:
            roi = self._phantom.tumour
            return [EvalCase(cine, self._landmarks, self._positions, self._planning, None, roi, self._in_3d)]
        case = in_plane_case(cine, self._landmarks.labels, self._positions)
        return [replace(case, roi=self._section(cine.grids[0], 0), truth=partial(self._in_plane, cine))]

    def _in_3d(self, frame: int, tissue: np.ndarray) -> Instant:
        phantom, breath = self._phantom, self._breaths[frame]
        move, unmove = partial(phantom.move, breath=breath), partial(phantom.unmove, breath=breath)
        return Instant(
            phantom.volume(breath, scoring_grid(phantom.grid)), move(tissue), carried(phantom.tumour, move, unmove)
        )

    def _section(self, plane: Grid, frame: int) -> Roi | None:
        tumour = self._phantom.tumour
        inside = tumour.cropped().mask.sample(self._phantom.unmove(plane.points(), self._breaths[frame])) >= 0.5
        return Roi(tumour.name, Volume(inside.astype(np.uint8), plane)) if inside.any() else None

    def _in_plane(self, cine: Series, number: int, tissue: np.ndarray) -> Instant:
        phantom, plane, frame = self._phantom, cine.grids[0], cine.positions[0][number]
        places = phantom.move(phantom.unmove(tissue, self._breaths[0]), self._breaths[frame])
        return Instant(cine.images[frame], onto(plane, places), self._section(plane, frame))
