"""A thick-slice cine of a moving scene."""

import numpy as np

from motionmodel.imaging import Grid
from Testing.testbed.motion import norm

_AXES = {"sagittal": ((0, 1, 0), (0, 0, -1), (-1, 0, 0)), "coronal": ((1, 0, 0), (0, 0, -1), (0, 1, 0))}
_ACROSS_SLICE = np.array([-1, 0, 1]) / 3
_MR_FROM_HU = ((-1000, -800, -250, -100, -30, 20, 70, 160, 300, 1000), (0, 14, 50, 230, 190, 90, 105, 150, 45, 20))
_MR_LESION = 200.0
MR_LIKE_NOISE = 6.0


def slice_grid(box, plane, through, pixel_mm, thickness_mm):
    """A slice through a point, as wide and tall as ``box``."""
    axes = np.array(_AXES[plane], float).T
    size = (np.abs((box.end - box.origin) @ axes[:, :2]) / pixel_mm).astype(int)
    middle = (box.origin + box.end) / 2
    origin = middle + axes @ (*(-pixel_mm * (size - 1) / 2), (through - middle) @ axes[:, 2])
    return Grid.build((*size, 1), (pixel_mm, pixel_mm, thickness_mm), origin, axes)


def pixel_centres(grid):
    """(rows, columns, 3)"""
    rows, columns = np.indices(grid.shape[1:])
    return grid.affine[:3, 3] + columns[..., None] * grid.affine[:3, 0] + rows[..., None] * grid.affine[:3, 1]


def render(scene, target, motion, grid, *, mr_like, outline_organ):
    """Frames without noise, and masks of the target or the organ in mid-slice; both (frames, rows, columns)."""
    slab = pixel_centres(grid) + np.multiply.outer(_ACROSS_SLICE, grid.affine[:3, 2])[:, None, None]
    points = np.float32(motion.unturned(slab.reshape(-1, 3)))
    patterns = scene.breathing.patterns(points, motion.today)
    reach = motion.core_mm + (0 if motion.alone else motion.fade_mm)
    edge_mm, value = grid.affine[:3, 0] @ grid.direction[:, 0], _MR_LESION if mr_like else None
    frames, masks = [], []
    for frame, weights in enumerate(np.float32(motion.weights)):
        sources = points - np.tensordot(weights, patterns, 1)
        near, now = norm(points - np.float32(motion.centres[frame])) < reach, slice(frame, frame + 1)
        own = motion.without_breath(motion.without_own(points[None, near], now), now)[0]
        if not motion.alone:
            sources[near] = own
        values = scene.anatomy.image.at(sources)
        if mr_like:
            values = np.interp(values, *_MR_FROM_HU)
        for lesion in scene.lesions:
            if lesion is not target:
                lesion.paint(values, sources, edge_mm, value)
        patch, mask = values[near], np.zeros(len(points), bool)
        target.paint(patch, own, edge_mm, value)
        values[near], mask[near] = patch, target.depth(own) > 0
        frames.append(values.reshape(slab.shape[:3]).mean(axis=0))
        if outline_organ:
            masks.append(scene.anatomy.organ.at(sources.reshape(slab.shape)[1]) > 0.5)
        else:
            masks.append(mask.reshape(slab.shape[:3])[1])
    return np.float32(frames), np.array(masks)


def saturation_band(rng, grid, beside):
    """The share of the signal (rows, columns) left by a still band, whose edge passes within 25 mm of a point."""
    angle, width = rng.uniform(0, 2 * np.pi), rng.uniform(10, 22)
    across = (pixel_centres(grid) - beside) @ grid.direction[:, :2] @ (np.cos(angle), np.sin(angle))
    inside = np.clip(0.5 + (width / 2 - np.abs(across - width / 2 - rng.uniform(8, 25))) / 3, 0, 1)
    return 1 - rng.uniform(0.7, 0.92) * inside


def coil_shading(rng, grid):
    """A smooth gain (rows, columns) about 1."""
    points = pixel_centres(grid)
    return np.exp((points - points.mean(axis=(0, 1))) @ rng.normal(0, 0.0012, 3))
