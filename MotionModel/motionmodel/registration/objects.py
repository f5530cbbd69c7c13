"""Small objects that move by themselves, such as the target of a commissioning phantom.

A pyramid loses an object that moves further than its own size, because the levels that reach so far do not show it.
So compact objects are sought where the images still differ, each is found in every phase by an exhaustive search, and
its rigid shift is written into the DVFs. Images here are scaled as ``DeviceImage`` scales them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from motionmodel.imaging import ForwardField, Grid, Volume
from motionmodel.imaging.sampling import smooth

_SURVEY_VOXELS = 200_000
_SURROUNDINGS_MM = 60.0
_DETAIL_MM = 2.5
_CANDIDATES = 3
_LEAST_DEVIATIONS = 8.0
_LEAST_DIFFERENCE = 0.03

_PATCH_SPACING_MM = 2.0
_LARGEST_MM = 40.0
_SMALLEST_MM3 = 200.0
_RIM_MM = 4.0
_REACH_MM = 32.0
_LEAST_NCC = {"to be believed": 0.85, "once believed": 0.65}
_LEAST_OWN_MOTION_MM = 3.0

_SPARE_TRAVEL = 0.6
"""How far past each end of the travel that was seen the uniform surroundings go with an object, as a share of it."""
_INSERT_MARGIN_MM = 16.0
_UNIFORM_CONTRAST = 0.06
_UNIFORM_SHARE = 0.9


@dataclass(frozen=True, eq=False)
class _Object:
    """A part of the reference, each voxel's distance from the object in it, and the values in and around that."""

    patch: Volume
    distance_mm: Volume
    value: float
    background: float
    is_free: bool

    @property
    def centre(self) -> np.ndarray:
        return self.patch.grid.centre


def _cube(centre: np.ndarray, half_width_mm: float, image: Grid) -> Grid:
    spacing = np.maximum(image.spacing, _PATCH_SPACING_MM)
    return Grid.centred(2 * np.ceil(half_width_mm / spacing) + 1, spacing, centre, image.direction)


def _of_surroundings(field: ForwardField) -> ForwardField:
    """``field`` without whatever is small."""
    coarse = field.on(field.grid.with_spacing(_SURROUNDINGS_MM / 3))
    return ForwardField(ndimage.median_filter(coarse.vectors, (3, 3, 3, 1), mode="nearest"), coarse.grid)


def _unmatched(survey: Volume, other: Volume, field: ForwardField) -> Iterator[tuple[np.ndarray, float]]:
    """The few places at which ``field`` leaves the images most unlike, and the value that it brings to each."""
    grid = survey.grid
    places = field.map(grid.points())
    brought = other.sample(places)
    difference = smooth((survey.data - brought) * other.grid.contains(places), grid, _DETAIL_MM)
    size = np.abs(difference - np.median(difference))
    least = max(_LEAST_DEVIATIONS * 1.48 * float(np.median(size)), _LEAST_DIFFERENCE)
    peaks = np.argwhere((size > least) & (size == ndimage.maximum_filter(size, 7)))
    for peak in peaks[np.argsort(-size[tuple(peaks.T)], kind="stable")[:_CANDIDATES]]:
        yield grid.to_world(peak[::-1]), float(brought[tuple(peak)])


def _piece(mask: np.ndarray, voxel: tuple[int, ...]) -> np.ndarray:
    return mask & ((pieces := ndimage.label(mask)[0]) == pieces[voxel])


def _is_enclosed(mask: np.ndarray) -> bool:
    return bool(mask.sum() == mask[1:-1, 1:-1, 1:-1].sum())


def _bumps(background: np.ndarray, grid: Grid) -> np.ndarray:
    """What a ball cannot enter as it rolls behind the wall of the largest space in ``background``."""
    spaces = ndimage.label(background)[0]
    behind = spaces != 1 + np.bincount(spaces.ravel(), minlength=2)[1:].argmax()
    centres = ndimage.distance_transform_edt(behind, grid.spacing[::-1]) > _LARGEST_MM / 2
    from_centres = ndimage.distance_transform_edt(~centres, grid.spacing[::-1])
    solid = ndimage.binary_opening(behind & (from_centres > _LARGEST_MM / 2), np.ones((2, 2, 2)))
    return solid & centres.any()


def _object_at(reference: Volume, point: np.ndarray, background: float) -> _Object | None:
    """What stands out from ``background`` at ``point``, if it is small, and is free or a bump on a wall."""
    around = reference.resampled(_cube(point, _LARGEST_MM, reference.grid))
    grid, seed = around.grid, tuple(count // 2 for count in around.grid.shape)
    shades = smooth(around.data, grid, _DETAIL_MM / 2)
    value, rim_mm = float(shades[seed]), max(_RIM_MM, grid.spacing.max())
    for _ in range(2):  # The first values come from near its edge.
        alike = (shades - (value + background) / 2) * (value - background) > 0
        inside = _piece(alike, seed)
        if not (is_free := _is_enclosed(inside)):
            inside = _piece(alike & _bumps(~alike, grid), seed)
        if not _is_enclosed(inside) or inside.sum() * grid.spacing.prod() < _SMALLEST_MM3:
            return None
        distance = Volume(ndimage.distance_transform_edt(~inside, grid.spacing[::-1]).astype(np.float32), grid)
        shell = ~alike & (distance.data <= 2 * rim_mm + 0.01)
        value, background = (float(np.median(shades[part])) for part in (inside, shell))
        voxels = np.argwhere(inside)
        seed = tuple(voxels[np.linalg.norm(voxels - voxels.mean(axis=0), axis=1).argmin()])
    near = np.argwhere(distance.data <= rim_mm)
    low, high = near.min(axis=0), near.max(axis=0) + 1
    patch = Volume(shades[tuple(map(slice, low, high))], grid.cropped(low[::-1], (high - low)[::-1]))
    return _Object(patch, distance, value, background, is_free)


def _search(found: _Object, other: Volume, expected: np.ndarray) -> tuple[np.ndarray, float]:
    """The shift near ``expected`` with the best NCC over the object and its rim, and that NCC.

    The NCC is given as 0 if another place matches nearly as well, or if the object's contrast has changed.
    """
    grid = found.patch.grid
    reach = np.ceil(_REACH_MM / grid.spacing).astype(int)
    room = Grid.centred(grid.size + 2 * reach, grid.spacing, grid.centre + expected, grid.direction)
    weights = found.distance_mm.sample(grid.points()) <= max(_RIM_MM, grid.spacing.max()) + 0.01
    template = weights * (found.patch.data - found.patch.data[weights].mean())
    seen = smooth(other.resampled(room).data, room, _DETAIL_MM / 2)
    shape = [fft.next_fast_len(count, real=True) for count in room.shape]

    def correlated(image: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        whole = fft.irfftn(fft.rfftn(image, shape) * fft.rfftn(kernel.astype(np.float32), shape).conj(), shape)
        return whole[tuple(slice(2 * count + 1) for count in reach[::-1])]

    ours = float((template**2).sum())
    theirs = correlated(seen**2, weights) - correlated(seen, weights) ** 2 / weights.sum()
    # This is the NCC where the contrasts are equal, and less where they are not.
    match = 2 * correlated(seen, template) / (ours + np.maximum(theirs, 0))
    best = np.array(np.unravel_index(match.argmax(), match.shape))
    if (best == 0).any() or (best == 2 * reach[::-1]).any():
        return expected, 0.0
    highest = float(match.max())
    before, after = (match[tuple((best + way * np.eye(3, dtype=int)).T)] for way in (-1, 1))
    index = best + (after - before) / (2 * (2 * highest - before - after) + 1e-9)
    peaks = np.sort(match[match == ndimage.maximum_filter(match, 5)])
    is_unique = len(peaks) < 2 or 1 - peaks[-2] > 2 * (1 - highest)
    return expected + grid.affine[:3, :3] @ (index[::-1] - reach), highest * is_unique


def _carried(found: _Object, reference: Volume, own_shifts: np.ndarray, nodes: Grid) -> np.ndarray:
    """Which ``nodes`` go with an object whose shifts against its surroundings are ``own_shifts`` (phases, 3).

    Uniform surroundings show no motion of their own. They go with the object along the whole of its way, as a phantom's
    insert does, so that the DVF has an inverse there.
    """
    points, cell_mm = nodes.points(), 0.9 * nodes.spacing.max()
    if not found.is_free:
        return found.distance_mm.sample(points, np.inf) <= cell_mm / 2
    own = found.distance_mm.sample(points, np.inf) <= cell_mm
    ends = np.vstack([own_shifts, np.zeros(3)])
    middle = (ends.min(axis=0) + ends.max(axis=0)) / 2
    near = np.linalg.norm(points - found.centre - middle, axis=-1) < _LARGEST_MM + 1.2 * _REACH_MM

    def from_way(spare: float) -> np.ndarray:
        stops = middle + np.multiply.outer(np.linspace(0, 1 + 2 * spare, 8), ends - middle).reshape(-1, 3)
        return found.distance_mm.sample(points[near] - stops[:, None], np.inf).min(axis=0)

    around = reference.resampled(_cube(found.centre + middle, _LARGEST_MM + 1.2 * _REACH_MM, reference.grid))
    shades = smooth(around.data, around.grid, _DETAIL_MM)
    # What the smoothing leaves of white noise.
    noise = 1.48 * np.median(np.abs(around.data - shades))
    noise *= np.sqrt(around.grid.spacing.prod() / (2 * np.sqrt(np.pi) * _DETAIL_MM) ** 3)
    least = max(_UNIFORM_CONTRAST * abs(found.value - found.background), 3 * noise)
    is_clear = found.distance_mm.sample(around.grid.points(), np.inf) > _RIM_MM + around.grid.spacing.max()
    detail = is_clear & (np.abs(shades - found.background) > least)
    is_uniform = Volume(detail, around.grid).sample(points[near]) < 0.01
    from_seen = from_way(0.0)
    if is_uniform[from_seen <= cell_mm / 2].mean() > _UNIFORM_SHARE:
        own[near] |= (from_seen <= cell_mm) | (is_uniform & (from_way(_SPARE_TRAVEL) <= _INSERT_MARGIN_MM))
    return own


class ObjectSearch:
    """Looks for objects that move alone within ``box`` of a reference, one phase at a time."""

    def __init__(self, reference: Volume, box: Grid) -> None:
        self._reference = reference
        self._spacing_mm = max(_DETAIL_MM, float(np.cbrt(box.extent.prod() / _SURVEY_VOXELS)))
        self._survey = self._coarse(reference, box)
        self._objects: list[_Object] = []
        self._tried: list[np.ndarray] = []

    def _coarse(self, image: Volume, box: Grid) -> Volume:
        return image.resampled(box.with_spacing(np.maximum(box.spacing, self._spacing_mm)))

    def look(self, other: Volume, field: ForwardField) -> None:
        """Note the objects that lie elsewhere in ``other`` than ``field`` takes them, or their surroundings."""
        coarse, surroundings = self._coarse(other, other.grid), _of_surroundings(field)
        candidates = [each for guess in (surroundings, field) for each in _unmatched(self._survey, coarse, guess)]
        for point, background in candidates:
            if any(np.linalg.norm(point - tried) < _RIM_MM for tried in self._tried) or any(
                known.distance_mm.sample(point, np.inf) < _RIM_MM for known in self._objects
            ):
                continue
            if found := _object_at(self._reference, point, background):
                expected = surroundings.at(found.centre)
                shift, match = _search(found, other, expected)
                misses = np.linalg.norm([expected, field.at(point), field.at(found.centre)] - shift, axis=1)
                if match > _LEAST_NCC["to be believed"] and misses.max() > _LEAST_OWN_MOTION_MM:
                    self._objects.append(found)
            else:
                self._tried.append(point)

    def mend(self, fields: Sequence[ForwardField], phase: Callable[[int], Volume]) -> None:
        """Write each object's shift into ``fields``, which share a grid. ``phase`` gives the image of each."""
        for found in self._objects:
            expected = np.array([_of_surroundings(field).at(found.centre) for field in fields])
            searches = {number: _search(found, phase(number), start) for number, start in enumerate(expected)}
            shifts = {n: shift for n, (shift, match) in searches.items() if match > _LEAST_NCC["once believed"]}
            own_shifts = np.array([shift - expected[number] for number, shift in shifts.items()])
            carried = _carried(found, self._reference, own_shifts, fields[0].grid)
            for number, shift in shifts.items():
                fields[number].vectors[carried] = shift
