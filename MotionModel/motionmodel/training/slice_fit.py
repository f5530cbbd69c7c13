"""Learning from a cine alone: the reference, moved by the network's field, should look like each frame."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from motionmodel.errors import InputError
from motionmodel.imaging import Frame, Series, Volume
from motionmodel.imaging.body import body_mask
from motionmodel.methods.cine import estimator_for
from motionmodel.methods.network_estimator import recent_frames
from motionmodel.networks.base import Batch, Network
from motionmodel.networks.inputs import TensorImage, box_coordinates
from motionmodel.networks.losses import diffusion, field_error, local_ncc
from motionmodel.networks.patient import NetworkView, PatientNetwork
from motionmodel.progress import Progress

_LEAST_FRAMES = 20
_MOST_FRAMES = 2000
_WINDOW = 7
_STIFFNESS = 0.02


@dataclass(frozen=True, eq=False)
class Clip:
    """Trusted frames of one plane, with the in-plane field (3, h, w) that the default method measured in each."""

    view: NetworkView
    frames: list[tuple[float, Tensor]]
    measured: list[Tensor]
    body: Tensor

    def split(self, later_share: float) -> tuple[Clip, Clip]:
        first = round(len(self.frames) * (1 - later_share))
        parts = (slice(first), slice(first, None))
        earlier, later = (replace(self, frames=self.frames[part], measured=self.measured[part]) for part in parts)
        return earlier, later


def _in_plane(view: NetworkView) -> Tensor:
    axes = view.upright.direction[:, :2]
    return torch.tensor(axes @ axes.T, dtype=torch.float32)


def clips(patient: PatientNetwork, cine: Series, setup: np.ndarray | None, progress: Progress) -> list[Clip]:
    """One for each of the cine's planes. The default method also finds any shift of the set-up."""
    model = patient.model
    estimator, frames, states = estimator_for(cine, model, setup), list(cine.frames())[:_MOST_FRAMES], []
    for number, frame in enumerate(frames):
        progress("Measuring the cine", number / len(frames))
        states.append(estimator.estimate(frame))
    body, found = body_mask(model.reference), []
    for numbers in cine.positions:
        trusted = [number for number in numbers if number < len(states) and states[number].ok]
        if len(trusted) < _LEAST_FRAMES:
            raise InputError(
                f"{cine.source.name} has {len(trusted)} frames that match the model on one of its planes, and "
                f"personalising needs {_LEAST_FRAMES}.",
                "give a longer cine of the model's patient",
            )
        plane = frames[trusted[0]].image.grid.transformed(np.linalg.inv(states[trusted[-1]].setup))
        view = patient.view(plane)
        modes = model.basis.modes_at(view.pixels.numpy())
        measured = [
            (view.pixels.new_tensor(modes @ states[n].coefficients) @ _in_plane(view)).movedim(-1, 0) for n in trusted
        ]
        seen = [_timed(patient, view, frames[number]) for number in trusted]
        found.append(Clip(view, seen, measured, torch.from_numpy(body.sample(view.pixels.numpy()))[None] * view.shown))
    return found


def _timed(patient: PatientNetwork, view: NetworkView, frame: Frame) -> tuple[float, Tensor]:
    return frame.time_s, patient.frame(view, Volume(frame.image.data, view.plane))


def clip_sample(clip: Clip, patient: PatientNetwork, rng: Generator, ahead: bool = True) -> Batch:
    """The frames up to a random one, and the frame at one of the horizons; unless ``ahead``, that is the present."""
    config, times = patient.network.config, np.array([time for time, _ in clip.frames])
    now, step_s = int(rng.integers(len(times))), config.step_ms / 1000
    horizon = int(rng.integers(config.horizons)) if ahead and rng.random() < 0.6 else 0
    then = int(np.abs(times - times[now] - horizon * step_s).argmin())
    if abs(times[then] - times[now] - horizon * step_s) > step_s / 3:
        horizon, then = 0, now
    past = clip.frames[int(times.searchsorted(times[now] - config.frames * step_s)) : now + 1]
    return patient.sample_of(clip.view, recent_frames(past, config.frames, step_s)) | {
        "horizons": torch.tensor([horizon]),
        "targets": torch.zeros(0, 3),
        "later": clip.frames[then][1][None],
        "measured": clip.measured[then],
        "body": clip.body,
        "pixels": clip.view.pixels,
        "in_plane": _in_plane(clip.view),
    }


class SliceFit(Network):
    """Trains ``patient``'s network through the slice's similarity.

    The slice says nothing of the rest of the volume, so the change from the original network's field is kept
    smooth: what is learned in the plane then carries over to the tissue beside it.
    """

    pretrained = ("original",)

    def __init__(self, patient: PatientNetwork) -> None:
        super().__init__(patient.network.config)
        self.learner, self.original, self._box = patient.network, copy.deepcopy(patient.network), patient.box
        self._reference = TensorImage(patient.reference.data.to(self.device), patient.reference.grid)

    def losses(self, batch: Batch, stage: str) -> dict[str, Tensor]:
        one = {"reference": batch["reference"][:1]}
        field = self.learner.predict(batch, self.learner.anatomy(one))[:, 0].float()
        with torch.no_grad():
            before = self.original.predict(batch, self.original.anatomy(one))[:, 0]
        places = box_coordinates(self._box, batch["pixels"])[:, None]
        shifts = functional.grid_sample(field, places, padding_mode="border", align_corners=False)[:, :, 0]
        moved = self._reference.at(batch["pixels"] + shifts.movedim(1, -1)).transpose(0, 1)
        similarity = local_ncc(moved, batch["later"], _WINDOW, batch["body"])
        seen, measured = torch.einsum("nab,nbhw->nahw", batch["in_plane"], shifts), batch["measured"]
        return {
            "loss": _STIFFNESS * diffusion(field - before) - similarity,
            "error_mm": field_error(seen, measured, batch["body"]),
            "unmoved_mm": field_error(torch.zeros_like(measured), measured, batch["body"]),
        }
