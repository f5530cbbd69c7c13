"""How a target should look in a plane, and the frames that it is sought in, both on the same square pixels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy import ndimage

from motionmodel.imaging import Grid, Roi, Volume
from motionmodel.imaging.annotations import PointMap
from motionmodel.imaging.shapes import Shape, spread
from motionmodel.matching.features import Level
from motionmodel.matching.outlines import EdgeModel, Shades, largest_outline, polygon_centroid
from motionmodel.matching.patches import Template, object_radius
from motionmodel.matching.surround import find_surround
from motionmodel.tracking.local.tuning import OUTLINE, PATCH

_LANDMARK_PATCH_MM = 26.0
_LAYERS = 24
_SURROUND_MM = 8.0


@dataclass(frozen=True, eq=False)
class Drawing:
    """A landmark's point or a region, as it was drawn on the 2D ``image``. ``there`` maps that to the reference."""

    image: Volume
    annotation: np.ndarray | Roi
    there: PointMap


class WorkingPlane:
    """A plane's frames on square pixels, continued beyond their edges so that any patch in them fits.

    Attributes:
        grid: Those pixels, in the room.
        noise: The deviation of the first frame's noise on them.
        surround: How far each pixel is from a plain surround, if there is one.
    """

    def __init__(self, first: Volume) -> None:
        plane, pixels = first.grid, first.data[0].astype(np.float32)
        self.pixel_mm = float(np.clip(plane.spacing[:2].min(), PATCH.finest_mm, PATCH.coarsest_mm))
        size = np.ceil((plane.extent[:2] + 2 * _LANDMARK_PATCH_MM) / self.pixel_mm)
        self.grid = Grid.centred(
            (*size, 1), (self.pixel_mm, self.pixel_mm, plane.spacing[2]), plane.centre, plane.direction
        )
        self._level = Level(plane, self.grid, PATCH.blur_mm, PATCH.window_mm)
        self.resolution_mm = float(plane.spacing[:2].max())
        self.blur_pixels = np.maximum(PATCH.blur_mm, 0.45 * plane.spacing[1::-1]) / self.pixel_mm
        self.shades, surround = Shades.of(pixels), find_surround(pixels, plane)
        self.surround = Volume(surround.distance_mm[None], plane) if surround else None
        # A mixed difference of white noise has twice its deviation, and anatomy adds little to the median.
        roughness = np.abs(np.diff(np.diff(pixels, axis=0), axis=1))
        raw = np.median(roughness[roughness > 0]) / 0.6745 / 2 if roughness.any() else 0.0
        kept = np.minimum(plane.spacing[1::-1] / (2 * np.sqrt(np.pi) * self.blur_pixels * self.pixel_mm), 1)
        self.noise = float(raw * np.sqrt(kept.prod()))

    def image(self, frame: Volume) -> np.ndarray:
        return self._level.resampled(frame.data[0])


@dataclass(frozen=True, eq=False)
class RegionSection:
    """A region's section.

    Attributes:
        nodes: (n, 2) in pixels from the target's own place.
        origins: (n, 3) the same on the reference.
        inner, inner_nodes, carrier: For a large region, points (m, 3) of the reference well inside it, the same as
            pixels, and the (n, m) weights that carry the nodes with them.
    """

    nodes: np.ndarray
    origins: np.ndarray
    centroid: np.ndarray
    edges: EdgeModel
    inner: np.ndarray | None
    inner_nodes: np.ndarray | None
    carrier: np.ndarray | None


def _carrier(nodes: np.ndarray, inner: np.ndarray, width: float) -> np.ndarray:
    """The weights under which each node follows an affine fit to the displacements of the ``inner`` points near it."""
    apart = (inner - nodes[:, None]) / width
    squares = (apart**2).sum(axis=-1)
    weights = np.exp(-0.5 * (squares - squares.min(axis=1, keepdims=True)))
    terms = np.concatenate([np.ones((*squares.shape, 1)), apart], axis=-1)
    weighted = terms * (weights / weights.sum(axis=1, keepdims=True))[..., None]
    normal = weighted.swapaxes(1, 2) @ terms + np.diag([0, 0.03, 0.03])
    return np.linalg.solve(normal, weighted.swapaxes(1, 2))[:, 0]


class TargetView:
    """A target where a plane passes ``height_mm`` below it.

    Attributes:
        template: None for a region that is too large to move as one.
        radius_mm: Of the region's section, or of the object that a landmark is in; 0 if there is none.
        is_object: Whether the template shows mostly that, so that it could not vanish in an ordinary breath.
        outline: None unless the plane cuts a region.
    """

    def __init__(self, target: TargetImage, height_mm: float) -> None:
        self._target, self._height_mm, pixel_mm = target, height_mm, target.plane.pixel_mm
        patch, points = target.patch(height_mm, target.extent_mm)
        middle = len(patch) // 2
        beyond = np.hypot(*np.indices(patch.shape) - middle) * pixel_mm
        self.outline: RegionSection | None = None
        distance = None if target.shape is None else target.shape.distance.sample(points)
        if distance is not None and (inside := distance <= 0).sum() >= 4:
            self.radius_mm = float(np.sqrt(inside.sum() / np.pi)) * pixel_mm
            is_large = beyond[inside].max() > PATCH.largest_mm
            self.outline = self._outline(patch, points, distance, is_large)
            beyond = ndimage.distance_transform_edt(~inside, pixel_mm) - max(
                PATCH.least_window_mm - PATCH.margin_mm - self.radius_mm, 0
            )
            window = np.clip((PATCH.margin_mm + 1.5 - beyond) / 2, 0, 1)
        else:
            self.radius_mm, is_large = object_radius(patch, pixel_mm, PATCH.edge_noises * target.noise), False
            inside = beyond < self.radius_mm
            if self.radius_mm:
                window = np.clip(
                    (max(self.radius_mm + PATCH.margin_mm + 0.5, PATCH.least_window_mm) - beyond) / 2 + 0.5, 0, 1
                )
            else:
                window = np.clip(1.5 - beyond / PATCH.window_mm, 0, 1)
        window = window * target.covers(points)
        if (
            target.plane.surround and target.is_flat and not self.radius_mm
        ):  # The edge of an ultrasound cone never moves.
            window = window * (target.plane.surround.sample(points) > _SURROUND_MM)
        resolved = self.radius_mm >= max(PATCH.least_object_mm, PATCH.least_object_pixels * target.plane.resolution_mm)
        core = ndimage.binary_erosion(inside) if resolved and not is_large else None
        self.template = Template(patch, window, core) if not is_large and window.sum() > 8 else None
        self.is_object = False
        if self.template and resolved:
            (own, both), (_, other) = np.cov([patch.ravel(), inside.ravel()], aweights=window.ravel())
            self.is_object = bool(both**2 > PATCH.object_share * own * other)

    def _outline(
        self, patch: np.ndarray, points: np.ndarray, distance: np.ndarray, is_large: bool
    ) -> RegionSection | None:
        target, pixel_mm = self._target, self._target.plane.pixel_mm
        if (nodes := largest_outline(distance, target.node_count)) is None:
            return None
        edges = EdgeModel(patch, target.shades, nodes, pixel_mm, OUTLINE.organ_swap if is_large else None)
        inner = inner_nodes = carrier = None
        if is_large:
            depths = ndimage.distance_transform_edt(distance <= 0, pixel_mm)
            deep = spread(np.argwhere(depths >= min(OUTLINE.inner_mm, 0.6 * depths.max())), 2000)
            chosen, apart = [], np.full(len(deep), np.inf)
            for _ in range(OUTLINE.inner_points):  # Each as far as can be from those before it.
                chosen.append(deep[apart.argmax()])
                apart = np.minimum(apart, np.linalg.norm(deep - chosen[-1], axis=1))
            inner = target.to_reference(points[tuple(np.transpose(chosen))])
            inner_nodes = np.array(chosen)[:, ::-1] - len(patch) // 2
            carrier = _carrier(nodes, np.array(chosen)[:, ::-1], OUTLINE.affine_mm / pixel_mm)
        origins = target.to_reference(points[0, 0] + nodes @ target.steps[:2])
        nodes = nodes - len(patch) // 2
        return RegionSection(nodes, origins, polygon_centroid(nodes)[0], edges, inner, inner_nodes, carrier)

    @cached_property
    def likeness_elsewhere(self) -> float:
        """The template's highest NCC at any other place that a wide search covers in its own image."""
        assert self.template is not None
        pixel_mm = self._target.plane.pixel_mm
        around = self._target.patch(self._height_mm, self._target.extent_mm + PATCH.wide_mm)[0]
        middle = float(len(around) // 2)
        return self.template.search(
            around, middle, middle, round(PATCH.wide_mm / pixel_mm), PATCH.near_mm / pixel_mm
        ).ncc


class TargetImage:
    """A target in the ``image`` that it was marked on, seen along the axes of a ``plane``.

    Args:
        grid: The plane's working pixels, in the coordinates of ``image``.
        there: From those coordinates to the reference, if ``image`` is not the reference.
    """

    def __init__(
        self,
        image: Volume,
        annotation: np.ndarray | Roi,
        plane: WorkingPlane,
        grid: Grid,
        shades: Shades,
        node_count: int,
        there: PointMap | None = None,
    ) -> None:
        self.plane, self.shades, self.node_count, self._image = plane, shades, node_count, image
        self.noise = plane.noise * shades.span / plane.shades.span
        self.is_own = there is None
        self.to_reference: PointMap = there or (lambda points: points)
        self.steps = np.vstack([grid.affine[:3, :2].T, grid.normal])
        self.shape, self.extent_mm = None, _LANDMARK_PATCH_MM
        self.centre = annotation.centroid if isinstance(annotation, Roi) else annotation
        if isinstance(annotation, Roi) and not (
            annotation.mask.grid.is_slice and abs(annotation.mask.grid.normal @ grid.normal) < 0.9
        ):
            self.shape = Shape.of(annotation)
            apart = (self.shape.surface - self.centre) @ grid.direction[:, :2]
            self.extent_mm = max(float(np.abs(apart).max()) + 8.0, _LANDMARK_PATCH_MM)
        own = float(np.linalg.norm(grid.normal @ image.grid.affine[:3, :3]))
        self._half_slice_mm = 0.0 if self.is_flat else float(np.sqrt(max(grid.spacing[2] ** 2 - own**2, 0) / 8))
        self._layer_mm = max(1.0, self.extent_mm / 40)
        self._layer = lru_cache(_LAYERS)(lambda number: TargetView(self, number * self._layer_mm))

    @property
    def is_flat(self) -> bool:
        return self._image.grid.is_slice

    def view(self, height_mm: float) -> TargetView:
        """A 2D image has only one."""
        own = self._image.grid
        flat_mm = (self.centre - own.origin) @ self.steps[2]
        return self._layer(round((flat_mm if self.is_flat else height_mm) / self._layer_mm))

    def covers(self, points: np.ndarray) -> np.ndarray:
        return self._image.grid.contains(points, 0.5)

    def patch(self, height_mm: float, reach_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """A square of the image as the plane would show it, and its points."""
        along = np.arange(-(half := int(np.ceil(reach_mm / self.plane.pixel_mm))), half + 1)
        points = (
            self.centre
            - height_mm * self.steps[2]
            + along[:, None, None] * self.steps[1]
            + along[:, None] * self.steps[0]
        )
        layers = np.multiply.outer((-1, 0, 1) if self._half_slice_mm else (0,), self._half_slice_mm * self.steps[2])
        values = self._image.sample(points + layers[:, None, None]).mean(axis=0)
        # Interpolation has blurred it a little already.
        return ndimage.gaussian_filter(values, 0.85 * self.plane.blur_pixels, mode="nearest", truncate=3.0), points
