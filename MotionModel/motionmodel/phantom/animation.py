"""Making a static volume breathe."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Landmarks, Roi, Volume
from motionmodel.imaging.body import depth_below_skin, tissue_mask
from motionmodel.phantom.motion import ANGLES, SlidingCavity, SlidingMotion
from motionmodel.phantom.patient import Patient

_LUNG_HEIGHT_MM = 190.0
_LEAST_RADIUS_MM = 45.0
_WALL_SHARE = 0.19
_EXTRA_AT_BACK_MM = 8.0
_TARGET_RADIUS_MM = 10.0


def animate(
    volume: Volume,
    seed: int = 0,
    *,
    tumour: Roi | None = None,
    landmarks: Landmarks | None = None,
    amplitude_mm: float | None = None,
    wall_mm: float | None = None,
    spacing_mm: float | None = None,
) -> Patient:
    """A patient whose exhale is ``volume``, an MRI or CT of the chest or abdomen.

    Everything deeper than ``wall_mm`` below the skin slides, apart from the spine; by default that is a fifth of the
    body's radius. Without a ``tumour``, a sphere below the right dome is the target, and is not drawn into the image.
    Without ``landmarks``, points are spread through the organs and the wall. Volumes are imaged on the grid of
    ``volume``, or with ``spacing_mm`` voxels.
    """
    if min(volume.grid.size) < 2:
        raise InputError(f"{volume.source.name} is a single slice.", "give a 3D image of the chest or abdomen")
    for name, drawn in (("tumour", tumour and tumour.points()), ("landmarks", landmarks and landmarks.points)):
        if isinstance(drawn, np.ndarray) and not volume.grid.contains(drawn).any():
            raise InputError(
                f"Nothing of the {name} lies in {volume.source.name}.", "give what was drawn on that image"
            )
    coarse = volume.resampled(volume.grid.with_spacing(np.maximum(volume.grid.spacing, 3.0)))
    depth = depth_below_skin(coarse)
    cavity = _cavity(depth, wall_mm, volume.source.name)
    dome_mm = _dome(coarse, depth, cavity)
    motion = SlidingMotion(cavity, dome_mm, dome_mm + _LUNG_HEIGHT_MM, seed, amplitude_mm)
    middle = max(dome_mm - 55, cavity.levels[len(cavity.levels) // 4])
    if tumour is None:
        grid = Grid.centred((15, 15, 15), 2.0, _position(cavity, np.pi, middle, 0.5))
        tumour = Roi("target", Volume(np.linalg.norm(grid.points() - grid.centre, axis=-1) < _TARGET_RADIUS_MM, grid))
    grid = volume.grid.with_spacing(spacing_mm) if spacing_mm else volume.grid
    return Patient(volume, motion, landmarks or _spread_landmarks(cavity, grid), tumour.cropped(), grid)


def _cavity(depth: Volume, wall_mm: float | None, name: str) -> SlidingCavity:
    areas = np.count_nonzero(depth.data, axis=(1, 2)) * depth.grid.spacing[:2].prod()
    body_radius = np.sqrt(np.median(areas[areas > 0]) / np.pi) if areas.any() else 0.0
    if body_radius < 1.5 * _LEAST_RADIUS_MM:
        raise InputError(f"No chest or abdomen was found in {name}.", "give an image that shows the width of the body")
    x, y, _ = depth.grid.to_world(ndimage.center_of_mass(depth.data)[::-1]).tolist()
    levels = depth.grid.origin[2] + depth.grid.spacing[2] * np.arange(depth.grid.size[2])
    reach = np.arange(0.0, depth.grid.extent[:2].max() / 2, 2.0)
    rays = np.stack([x + np.outer(np.cos(ANGLES), reach), y + np.outer(np.sin(ANGLES), reach)], axis=-1)
    wall = (wall_mm or _WALL_SHARE * body_radius) + _EXTRA_AT_BACK_MM * np.maximum(np.sin(ANGLES), 0)
    deep = (depth.sample(np.insert(rays, 2, level, axis=-1), outside=0) > wall[:, None] for level in levels)
    radii = np.array([2.0 * np.minimum.accumulate(inside, axis=1).sum(axis=1) for inside in deep])[:, :-1]
    # Organs follow this surface as they slide, so arms and flaws in the outline must leave no bumps in it.
    least = np.maximum(0.9 * np.percentile(radii[areas > 0], 70, axis=0), _LEAST_RADIUS_MM)
    radii = ndimage.median_filter(np.maximum(radii, least), (9, 1), mode="nearest")
    radii = ndimage.gaussian_filter(radii, (8, 4), mode=("nearest", "wrap"))
    return SlidingCavity((x, y), levels, np.column_stack([radii, radii[:, 0]]).astype(np.float32))


def _dome(volume: Volume, depth: Volume, cavity: SlidingCavity) -> float:
    """The S where lung takes over the right of the cavity, or the top of the image if it never does."""
    points = depth.grid.points()
    right = cavity.contains(points) & (points[..., 0] < cavity.centre[0] - 30)
    dark = right & ~tissue_mask(volume.resampled(depth.grid)).data
    lung_share = dark.sum(axis=(1, 2)) / np.maximum(right.sum(axis=(1, 2)), 1)
    mostly_lung = np.flatnonzero(lung_share > max(0.55, 0.8 * lung_share.max()))
    return float(cavity.levels[mostly_lung[0] if len(mostly_lung) else -1])


def _position(cavity: SlidingCavity, angle: float, level: float, share: float) -> np.ndarray:
    radius = share * cavity.radius(angle, level)
    return np.array([cavity.centre[0] + radius * np.cos(angle), cavity.centre[1] + radius * np.sin(angle), level])


def _spread_landmarks(cavity: SlidingCavity, grid: Grid) -> Landmarks:
    labels, points = [], []
    for kind, share, degrees in (("organ", 0.6, (-170, -130, -90, -45, 0, 150)), ("wall", 1.1, (-135, -45, 45, 135))):
        levels = np.quantile(cavity.levels, (0.3, 0.5, 0.7))
        found = [_position(cavity, angle, level, share) for level in levels for angle in np.radians(degrees)]
        found = [point for point in found if grid.contains(point)]
        labels += [f"{kind}-{number + 1}" for number in range(len(found))]
        points += found
    return Landmarks(tuple(labels), np.reshape(points, (-1, 3)))
