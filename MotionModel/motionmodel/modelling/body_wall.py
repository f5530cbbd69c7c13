"""Finding the space in which lungs and organs slide, in one CT or MRI of any contrast.

The body wall starts as a layer of usual thickness under the skin. The lungs then show where it really lies in the
chest, and below them it moves to where the voxels stop looking like this patient's organs.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import expit, softmax

from motionmodel.imaging import Grid, Volume
from motionmodel.imaging.body import depth_below_skin, tissue_mask
from motionmodel.imaging.padding import without_padding
from motionmodel.imaging.sampling import smooth

_FINEST_SPACING_MM = 3.5
_MOST_VOXELS = 250_000

_WALL_MM = {"back": 36.0, "side": 24.0, "front": 22.0}
_LOINS_MM = {"thickness": 18.0, "below dome": 110.0}
_SPINE_MM = {"thickness": 52.0, "half width": 32.0}
_HALF_WIDTH_MM = 130.0
_ARM_MM = 25.0
_WALL_DEVIATION = 0.3
"""How much a wall's thickness varies between people, as a share of it."""

_LEAST_LUNG_SHARE = {"even": 0.2, "varied": 0.35}
"""By the tissue's shades. A chest is over 0.4 lung, and in MRI about 0.2 of a belly can be as dark."""
_EVEN_SPREAD = 0.25
_CHEST_MM = 180.0
_CORE_MM = 50.0
_LUNG_LEVEL = 0.3
_LUNG_TRUST_MM = 15.0
_RECESS_MM = 40.0
_RIBCAGE_MM = 120.0

_SHADES = 24
_SECTORS = 72
_SEARCH_MM = 33.0
_PATCH_MM = 15.0
_EVIDENCE_PER_MM = 0.5
_PASSES = 2


@dataclass(frozen=True, eq=False)
class BodyCavity:
    """The inside of the body wall, on a grid along L, P and S.

    Attributes:
        inside_mm: (k, j, i) the distance from the wall's inner surface, negative in the wall and beyond it.
        forward: (k, j, i) from 0 at the skin of the back to 1 at that of the front.
        dome_mm: The S coordinate of the diaphragm, or of the top of the trunk in an image without lungs.
        midline_mm: The L coordinate of the middle of the patient, unless the image shows neither flank.
    """

    grid: Grid
    inside_mm: np.ndarray
    forward: np.ndarray
    dome_mm: float
    midline_mm: float | None


def _forward(skin: Volume) -> Volume:
    body = skin.data > 0
    behind = np.cumsum(body[:, ::-1], axis=1)[:, ::-1]
    shares = np.where(body.any(axis=1, keepdims=True), behind / np.maximum(behind[:, :1], 1), 0.5)
    return Volume(shares, skin.grid).smoothed(8.0)


def _large_pieces(mask: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """The connected pieces of ``mask`` that hold at least a fifth as much of ``counted`` as the best one does."""
    pieces, count = ndimage.label(mask)
    sizes = np.bincount(pieces[mask & counted], minlength=count + 1)
    return (sizes > 0.2 * sizes.max())[pieces]


def _without_arms(inside_mm: np.ndarray, grid: Grid) -> np.ndarray:
    """``inside_mm`` less the parts that are too narrow to be trunk, even where they touch it."""
    radius_mm = min(_ARM_MM, inside_mm.max() / 2)
    core = _large_pieces(inside_mm > radius_mm, inside_mm > 0)
    beyond_mm = ndimage.distance_transform_edt(~core, grid.spacing[::-1])
    return np.where(core, inside_mm, np.minimum(inside_mm, 1.3 * radius_mm - beyond_mm))


def _midline(trunk: np.ndarray, lefts: np.ndarray) -> tuple[float | None, bool]:
    """The L coordinate of the middle of ``trunk``, and whether both flanks show, so that it is measured."""
    areas = trunk.sum(axis=(0, 1))
    right_shows, left_shows = areas[[0, -1]] < 0.6 * areas.max()
    if right_shows and left_shows:
        return float(np.average(lefts, weights=areas)), True
    spanned = lefts[areas > 0.1 * areas.max()]
    if right_shows:
        return float(spanned[0] + _HALF_WIDTH_MM), False
    return float(spanned[-1] - _HALF_WIDTH_MM) if left_shows else None, False


def _lungs(image: Volume, trunk: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """The large dark spaces among the ``allowed`` voxels that reach into ``trunk``."""
    air, tissue = np.percentile(image.data, 3), image.data[trunk & tissue_mask(image).data]
    usual = np.median(tissue) if len(tissue) else air
    # A lung at exhale is well above air in CT, so its own level is measured.
    dark = image.data[trunk & (image.data < (air + usual) / 2)]
    lung = np.median(dark) if len(dark) else air
    candidates = allowed & (image.data < lung + _LUNG_LEVEL * (usual - lung))
    return _large_pieces(ndimage.binary_dilation(ndimage.binary_erosion(candidates, border_value=1)), trunk)


def _is_even(image: Volume) -> bool:
    """Whether all tissue has about one shade, as in CT, so that only gas can be mistaken for lung."""
    above_air = image.data[tissue_mask(image).data] - np.percentile(image.data, 3)
    low, usual, high = np.percentile(above_air, (25, 50, 75)) if len(above_air) else (0, 0, 0)
    return bool(high - low < _EVEN_SPREAD * usual)


def _dome_level(lungs: np.ndarray, inside_mm: np.ndarray, image: Volume) -> int | None:
    """The k at which the chest begins, if ``lungs`` fill enough of the trunk above any level for it to be one.

    In MRI, muscle and suppressed fat can be as dark as lung. But they line the wall, so the middle of the trunk
    counts most, and they have organs above them, so a level is judged together with a chest's height over it.
    """
    weights = np.clip(inside_mm, 0, _CORE_MM)
    dark, whole = (weights * lungs).sum(axis=(1, 2)), weights.sum(axis=(1, 2))
    levels = round(_CHEST_MM / image.grid.spacing[2])
    least = _LEAST_LUNG_SHARE["even" if _is_even(image) else "varied"]
    is_chest = np.array([dark[k : k + levels].sum() > least * whole[k : k + levels].sum() for k in range(len(dark))])
    if not is_chest.any():
        return None
    shares, fullest = dark / (whole + 1), int((dark * is_chest).argmax())
    return int(np.flatnonzero(shares[:fullest] < 0.6 * shares[fullest]).max(initial=-1)) + 1


def _inside_ribs(lungs: np.ndarray, grid: Grid) -> np.ndarray:
    """At each level, the distance in mm inside the convex hull of the lungs at and above it.

    The hull is open wherever the lungs reach the edge of the image.
    """
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    along = grid.points()[0, ..., :2] @ np.array([np.cos(angles), np.sin(angles)], np.float32)
    rim = np.pad(np.zeros(np.subtract(lungs.shape[1:], 2), bool), 1, constant_values=True)
    distances, voxel = [], grid.spacing[0]
    for section in np.maximum.accumulate(lungs[::-1])[::-1]:
        reach, cut = (along[part].max(axis=0, initial=-1e4) for part in (section, section & rim))
        is_open = section.any() & (cut > reach - voxel)
        distances.append((np.where(is_open, 1e4, reach + voxel / 2) - along).min(axis=-1))
    return np.array(distances)


def _fitted_to_lungs(inside_mm: np.ndarray, lungs: np.ndarray, dome: int, grid: Grid) -> np.ndarray:
    """``inside_mm`` drawn in to the lungs, and by a fading share of the same down the ribcage.

    It is never widened, because in MRI muscle can be as dark as lung. Near the dome, where only one lung may have
    begun, it is drawn in only a little, unless there is no skin to go by and more than the lungs' base shows.
    """
    above = grid.spacing[2] * (np.arange(len(lungs)) - dome)[:, None, None]
    by_lungs_alone = inside_mm[dome:].min() > 0 and above.max() > _RECESS_MM
    most = inside_mm[dome:] + _SEARCH_MM if by_lungs_alone else _LUNG_TRUST_MM + above[dome:]
    chest = np.clip(inside_mm[dome:] - _inside_ribs(lungs[dome:], grid), 0, most)
    at_dome = chest[0] if inside_mm.min() > 0 else np.minimum(chest[0], _LUNG_TRUST_MM)
    belly = at_dome * np.exp(-((above[:dome] / _RIBCAGE_MM) ** 2))
    return inside_mm - smooth(np.concatenate([belly, chest]), grid, (3.0, 3.0, 6.0))


def _organ_likeness(image: Volume, body: np.ndarray, inside_mm: np.ndarray) -> np.ndarray:
    """The log of how much commoner each voxel's shade is just inside the wall than in it, at about its level."""
    levels = image.grid.size[2]
    shades = np.searchsorted(np.quantile(image.data[body], np.arange(1, _SHADES) / _SHADES), image.data)
    bins = shades + _SHADES * np.arange(levels)[:, None, None]

    def frequencies(weights: np.ndarray) -> np.ndarray:
        counts = np.bincount(bins.ravel(), weights.ravel(), levels * _SHADES).reshape(levels, _SHADES)
        counts = ndimage.gaussian_filter(counts, (30.0 / image.grid.spacing[2], 0.7), mode="nearest") + 1e-3
        return (counts / counts.sum(axis=1, keepdims=True)).ravel() + 0.1 / _SHADES

    organs = frequencies(expit((inside_mm - 4) / 3) * (inside_mm < _SEARCH_MM))
    wall = frequencies(expit((-inside_mm - 2) / 3) * body)
    return np.where(body, np.clip(np.log(organs / wall), -2, 2)[bins], -2)


def _fitted_to_shades(
    inside_mm: np.ndarray, image: Volume, body: np.ndarray, lungs: np.ndarray, wall_mm: np.ndarray
) -> np.ndarray:
    """``inside_mm`` with each patch of the wall moved to the mean of its posterior, given the shades across it.

    A patch is a sector of one level, pooled with its neighbours. ``lungs`` count as organs whatever their shade.
    """
    grid, step = image.grid, 0.75 * image.grid.spacing[0]
    offsets = step * np.arange(-(_SEARCH_MM // step), _SEARCH_MM // step + 1)
    across = grid.points()[..., :2] - grid.points()[body].mean(axis=0)[:2]
    sectors = (np.arctan2(across[..., 1], across[..., 0]) / (2 * np.pi) * _SECTORS // 1).astype(int) % _SECTORS
    patches = sectors + _SECTORS * np.arange(grid.size[2])[:, None, None]
    count = grid.size[2] * _SECTORS
    arc_mm = 2 * np.pi / _SECTORS * max(1.2 * np.linalg.norm(across[body], axis=1).mean(), step)

    def pooled(values: np.ndarray, width_mm: float = _PATCH_MM) -> np.ndarray:
        widths = (width_mm / grid.spacing[2], width_mm / arc_mm, 0)
        by_patch = values.astype(float).reshape(grid.size[2], _SECTORS, -1)
        return ndimage.gaussian_filter(by_patch, widths, mode=("nearest", "wrap", "nearest")).reshape(count, -1)

    totals, sizes = (pooled(np.bincount(patches.ravel(), weights, count)) for weights in (wall_mm.ravel(), None))
    deviations = _WALL_DEVIATION * (totals + 1) / (sizes + 1 / _WALL_MM["side"])
    fitted, moved = inside_mm, np.zeros((count, 1))
    for _ in range(_PASSES):
        layers = np.round((fitted - offsets[0]) / step).astype(int)
        near = (layers >= 0) & (layers < len(offsets))
        cells = (patches * len(offsets) + layers)[near]
        likeness = np.where(lungs, 1, _organ_likeness(image, body, fitted))[near]
        totals, sizes = (pooled(np.bincount(cells, weights, count * len(offsets))) for weights in (likeness, None))
        profiles = totals / (sizes + 0.2 * sizes.max(axis=1, keepdims=True) + 1e-3)
        organs_lost = _EVIDENCE_PER_MM * step * (np.cumsum(profiles, axis=1) - profiles / 2)
        posterior = softmax(-organs_lost - 0.5 * ((offsets + moved) / deviations) ** 2, axis=1)
        moved += pooled(posterior @ offsets, _PATCH_MM / 2)
        fitted = inside_mm - smooth(moved[patches, 0], grid, 3.0)
    return fitted


def _loins_mm(below_dome_mm: np.ndarray, forward: np.ndarray) -> np.ndarray:
    """How much thicker the back is below the ribs."""
    below_ribs = expit((below_dome_mm - _LOINS_MM["below dome"]) / 20)
    return _LOINS_MM["thickness"] * below_ribs * np.clip((0.5 - forward) / 0.3, 0, 1)


def _spine_mm(from_midline_mm: np.ndarray, forward: np.ndarray) -> np.ndarray:
    """How far the spine stands in from the usual wall."""
    across = np.exp(-((from_midline_mm / _SPINE_MM["half width"]) ** 4))
    return _SPINE_MM["thickness"] * across * expit((0.5 - forward) / 0.03)


def find_cavity(volume: Volume) -> BodyCavity:
    """The cavity of a whole torso, or of any part of one."""
    skin = depth_below_skin(volume)
    occupied = skin.grid.to_world(np.argwhere(skin.data > 0)[:, ::-1]) if skin.data.any() else skin.grid.corners
    box = Grid.around(occupied, skin.grid.spacing)
    grid = box.with_spacing(max(_FINEST_SPACING_MM, np.cbrt(box.extent.prod() / _MOST_VOXELS)))
    points, image = grid.points(), without_padding(volume).resampled(grid)
    lefts, heights = points[0, 0, :, 0], points[:, :1, :1, 2]
    depth, forward = skin.sample(points), _forward(skin).sample(points)

    wall_mm = np.interp(forward, (0.2, 0.5, 0.8), list(_WALL_MM.values()))
    if not (depth > wall_mm).any():
        return BodyCavity(grid, depth - wall_mm, forward, float(heights.max()), None)
    usual_mm = _without_arms(depth - wall_mm, grid)
    trunk = usual_mm > 0

    lungs = _lungs(image, trunk, depth > wall_mm / 2)
    dome = _dome_level(lungs, usual_mm, image)
    dome_mm = float(heights[trunk.any(axis=(1, 2))].max() if dome is None else heights[dome, 0, 0])
    inside_mm = usual_mm if dome is None else _fitted_to_lungs(usual_mm, lungs, dome, grid)
    # Lower down, or nearer the skin, what is dark and joined to the lungs may be muscle.
    sure_lungs = lungs & (inside_mm > 0) & (heights > dome_mm - _RECESS_MM)
    inside_mm = inside_mm - _loins_mm(dome_mm - heights, forward)
    inside_mm = _fitted_to_shades(inside_mm, image, depth > 3, sure_lungs, wall_mm)

    midline_mm, measured = _midline((inside_mm > 0) & (heights <= dome_mm), lefts)
    if measured:
        spine_mm = _spine_mm(lefts - midline_mm, forward)
        inside_mm = np.where(spine_mm > 3, np.minimum(inside_mm, usual_mm - spine_mm), inside_mm)
    return BodyCavity(grid, inside_mm, forward, dome_mm, midline_mm)
