"""One training sample of each kind, from a subject and a generator alone. See ``networks.motion.MotionNetwork``."""

from __future__ import annotations

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor

from motionmodel.imaging import Grid, apply_affine
from motionmodel.networks.base import Batch
from motionmodel.networks.inputs import (
    IN_CONE,
    box_coordinates,
    plane_inputs,
    points_of,
    rigid_inputs,
    slab_inputs,
    working_box,
)
from motionmodel.networks.losses import local_mean
from motionmodel.networks.motion import MotionConfig
from motionmodel.networks.unet import RegistrationConfig
from motionmodel.tracking.rigid_breath import best_rigid
from motionmodel.training.augmentation import (
    ReshapedBreathing,
    VariedBreathing,
    Variety,
    noise,
    random_box,
    random_gamma,
    random_plane,
    random_view,
    rescanned,
)
from motionmodel.training.subjects import CachedSubject

_TARGETS = 4
_THICKEST_MM = 9.0


def in_box_axes(fields: Tensor, box: Grid, zoom: float = 1.0) -> Tensor:
    """LPS vectors (n, k, j, i, 3) as (n, 3, k, j, i) along the box's own axes."""
    return (fields @ fields.new_tensor(box.direction * zoom)).movedim(-1, 1)


def motion_sample(
    subject: CachedSubject, config: MotionConfig, rng: Generator, variety: Variety = "population"
) -> Batch:
    """Frames on a random plane, and the fields that follow. With no ``variety``, that is the present field."""
    box, focus = random_box(subject, config.grid, rng)
    zoom = rng.uniform(0.87, 1.15) if variety == "population" else 1.0
    if variety != "population":
        box = working_box(subject.bounds, config.grid, subject.moving.mean(axis=0))
    plane = random_plane(box, focus, config.pixels, config.pixel_mm / zoom, rng)
    step_s, points, pixels = config.step_ms / 1000, points_of(box), points_of(plane)[0]
    span_s = (step_s * (1 - config.frames), step_s * (config.horizons - 1))
    breathing = (
        ReshapedBreathing(subject, rng, span_s, focus)
        if variety == "population"
        else VariedBreathing(subject, rng, span_s, variety)
    )

    chances = np.array([config.horizons, *[1] * (config.horizons - 1)]) / (2 * config.horizons - 1)
    horizons = np.sort(rng.choice(config.horizons, config.decoded, replace=False, p=chances))
    horizons = horizons[:1] * 0 if variety == "none" else horizons
    fields, weights = zip(*(breathing.field(points, step_s * horizon) for horizon in horizons), strict=True)
    steps = np.arange(1 - config.frames, 1 + config.future_frames)
    times_s = step_s * (steps + rng.normal(0, 0.1, len(steps)) * (steps < 0))
    through = plane.normal * rng.uniform(0, _THICKEST_MM)
    frames = torch.cat([breathing.frame(pixels, time_s, through) for time_s in times_s])

    reference = subject.image()
    sample = slab_inputs(box, plane, reference, zoom) if config.frame_skip else plane_inputs(box, plane, reference)
    volumes = [reference.at(points)]
    if config.similarity_weight:
        volumes += [breathing.image(points, step_s * h, field) for h, field in zip(horizons, fields, strict=True)]
    seen = torch.cat(volumes)
    if variety != "none":
        gamma = random_gamma(rng)
        seen, frames = rescanned(seen, rng, gamma), rescanned(frames, rng, gamma, other_contrast=rng.random() < 0.15)
        sample |= {name: rescanned(sample[name], rng, gamma) for name in ("slice", "slab") if name in sample}
        sample["valid"] *= random_view(config.pixels, rng)
    targets = subject.moving[rng.integers(len(subject.moving), size=_TARGETS)]
    return sample | {
        "reference": seen[:1],
        "volumes": seen[1:, None],
        "spacing": points.new_tensor(box.spacing * zoom),
        "frames": frames[: config.frames],
        "future": frames[config.frames :],
        "horizons": torch.from_numpy(horizons),
        "fields": in_box_axes(torch.stack(fields), box, zoom),
        "weights": weights[0],
        "targets": box_coordinates(box, points.new_tensor(targets)),
    }


def pair_sample(subject: CachedSubject, config: RegistrationConfig, rng: Generator) -> Batch:
    """A patch of the reference and of a moved volume. Either may be the exhale, and part of the motion may be gone."""
    centre = subject.moving[rng.integers(len(subject.moving))] + rng.normal(0, 25, 3)
    turn = Rotation.from_rotvec(rng.normal(0, 0.08, 3)).as_matrix()
    box = Grid.centred(config.grid, config.voxel_mm * rng.uniform(0.65, 1.3), centre, turn)
    points, breathing = points_of(box), VariedBreathing(subject, rng, (0.0, 0.0))
    field, weights = breathing.field(points, 0.0)
    # A later pass sees a reference that has been warped by too little or too much.
    done = torch.zeros_like(field)
    if rng.random() < 0.45:
        done = field * rng.uniform(0.5, 1.5) + points.new_tensor(rng.normal(0, 1.5, 3))
    pair = [subject.image().at(points + done), breathing.image(points, 0.0, field)]
    gamma, left = random_gamma(rng), field - done
    if rng.random() < 0.5:  # The other way round, the field at each voxel is nearly the opposite.
        pair, left = pair[::-1], -left
    return {
        "reference": rescanned(pair[0], rng, gamma),
        "volumes": rescanned(pair[1], rng, gamma)[None],
        "spacing": points.new_tensor(box.spacing),
        "fields": in_box_axes(left[None], box),
        "weights": weights,
    }


def _rigid_start(
    subject: CachedSubject, breathing: VariedBreathing, plane: Grid, frame: Tensor, seen: Tensor, rng: Generator
) -> np.ndarray:
    """The rigid matrix from the subject's deepest volume to the reference, scaled by the paper's eq. 1."""
    points, pixels = torch.from_numpy(subject.moving.astype(np.float32)), points_of(plane)[0]
    inhale = breathing.deepest(points) * rng.uniform(0.65, 1.3)  # It was imaged on another day.
    backward = best_rigid(subject.moving, subject.moving + inhale.numpy(), np.ones(len(points)))
    slices = (subject.image().at(at) for at in (pixels, pixels.new_tensor(apply_affine(backward, pixels.numpy()))))
    ends = [float((local_mean((frame - own)[None] * (own > IN_CONE) * seen, 3) ** 2).sum()) for own in slices]
    return np.eye(4) + ends[0] / (sum(ends) + 1e-12) * (backward - np.eye(4))


def ultrasound_sample(
    subject: CachedSubject, config: MotionConfig, rng: Generator, variety: Variety = "population"
) -> Batch:
    """One frame in its cone, the reference after the rigid start, and the field that the start leaves."""
    focus = subject.moving[rng.integers(len(subject.moving))]
    bounds = subject.bounds + np.abs(rng.normal(0, 12, (2, 3))) * ((1,), (-1,)) * (variety == "population")
    box, reference = working_box(bounds, config.grid, focus), subject.image()
    plane = random_plane(box, focus, config.pixels, config.pixel_mm, rng)
    points, pixels, breathing = points_of(box), points_of(plane)[0], VariedBreathing(subject, rng, (0, 0), variety)
    cone, frame = reference.at(pixels) > IN_CONE / 2, breathing.image(pixels, 0.0)
    # Tissue from beyond the cone was never imaged. Noise in its place keeps the moved edge from giving the answer away.
    frame = torch.where(frame > IN_CONE / 2, frame, frame[cone].nanmean().nan_to_num() + 0.05 * noise(frame, rng))
    backward = _rigid_start(subject, breathing, plane, frame, cone, rng)
    field, weights = breathing.field(points, 0.0)
    left = points.new_tensor(apply_affine(np.linalg.inv(backward), (points + field).numpy())) - points
    sample, gamma = rigid_inputs(box, plane, reference, backward), random_gamma(rng)
    volumes = [breathing.image(points, 0.0, field)] if config.similarity_weight else []
    seen = rescanned(torch.cat([sample["reference"], *volumes]), rng, gamma)
    return sample | {
        "reference": seen[:1],
        "volumes": seen[1:, None],
        "slice": rescanned(sample["slice"], rng, gamma),
        "frames": rescanned(frame + 0.05 * rng.random() * noise(frame, rng), rng, gamma),
        "spacing": points.new_tensor(box.spacing),
        "fields": in_box_axes(left[None], box),
        "weights": weights,
    }
