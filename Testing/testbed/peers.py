"""OpenCV's trackers, given a run with no model. Each compares every frame with the first."""

import cv2
import numpy as np
from scipy import ndimage

from Testing.benchmarks.bench_cine import optical_flow

_PATCH_MM = 30.0
_SEARCH_MM = 32.0


def _frames(cine):
    return np.float32([image.data[0] for image in cine.images])


def _bytes(cine):
    frames = _frames(cine)
    low, high = np.percentile(frames[0], (0.5, 99.5))
    return (255 * np.clip((frames - low) / (high - low), 0, 1) ** 0.7).astype(np.uint8)


def _vertex(before, peak, after):
    return (before - after) / (2 * min(before - 2 * peak + after, -1e-9))


def template_matching(cine, point, patch_mm=_PATCH_MM):
    """Positions (frames, 1, 3) by normalised correlation, with a parabola through the peak."""
    grid, frames = cine.grids[0], _frames(cine)
    half, reach = round(patch_mm / 2 / grid.spacing[0]), round(_SEARCH_MM / grid.spacing[0])
    centre = np.round(grid.to_index(point)[:2]).tolist()
    template, shifts = cv2.getRectSubPix(frames[0], (2 * half + 1,) * 2, centre), []
    for frame in frames:
        window = cv2.getRectSubPix(frame, (2 * (half + reach) + 1,) * 2, centre)
        match = np.pad(cv2.matchTemplate(window, template, cv2.TM_CCOEFF_NORMED), 1, mode="reflect")
        row, column = 1 + np.array(np.unravel_index(match[1:-1, 1:-1].argmax(), (2 * reach + 1,) * 2))
        fine = _vertex(*match[row, column - 1 : column + 2]), _vertex(*match[row - 1 : row + 2, column])
        shifts.append(np.add((column, row), fine) - reach - 1)
    return point + (np.array(shifts) @ grid.affine[:3, :2].T)[:, None]


def dis_points(cine, points, frames):
    """Positions (all frames, n, 3) by DIS optical flow; NaN except in ``frames``."""
    grid, images, method = cine.grids[0], _bytes(cine), optical_flow()
    index, positions = grid.to_index(points)[:, 1::-1].T, np.full((len(cine), *points.shape), np.nan)
    for frame in frames:
        flow = method.calc(images[0], images[frame], None)
        shifts = [ndimage.map_coordinates(flow[..., axis], index, order=1, mode="nearest") for axis in range(2)]
        positions[frame] = points + (grid.affine[:3, :2] @ shifts).T
    return positions


def dis_masks(cine, first_mask):
    """Masks (frames, rows, columns) by DIS optical flow, which starts from that of the frame before."""
    images, method, flow, masks = _bytes(cine), optical_flow(), None, []
    pixels = np.float32(np.dstack(np.indices(first_mask.shape)[::-1]))
    for image in images:
        flow = method.calc(image, images[0], flow)
        masks.append(cv2.remap(np.float32(first_mask), pixels + flow, None, cv2.INTER_LINEAR) >= 0.5)
    return np.array(masks)
