"""The figures of merit. Those that are dictionaries use the names in ``summary.FIGURES``."""

from __future__ import annotations

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from motionmodel.imaging import Roi

_SSIM_WINDOW = 7


def distance_figures(distances: np.ndarray) -> dict[str, float]:
    """Of target registration errors (TRE) in mm."""
    return {
        "error_mm": float(distances.mean()),
        "error_p95_mm": float(np.percentile(distances, 95)),
        "error_max_mm": float(distances.max()),
    }


def landmark_figures(residuals: np.ndarray, radii95_mm: np.ndarray | None = None) -> dict[str, float]:
    """From ``residuals`` (n, 3), found minus true positions in LPS mm, and the radius (n,) claimed for each."""
    distances = np.linalg.norm(residuals, axis=1)
    figures = distance_figures(distances)
    figures |= {
        f"error_{axis}_mm": size for axis, size in zip("lps", np.abs(residuals).mean(axis=0).tolist(), strict=True)
    }
    if radii95_mm is not None:
        figures["coverage_percent"] = float(100 * np.mean(distances <= radii95_mm))
        figures["radius95_mm"] = float(radii95_mm.mean())
    return figures


def _structural_similarity(first: np.ndarray, second: np.ndarray) -> float:
    """Of images whose range is 1, with the uniform window and sample covariance that scikit-image uses."""
    count, edge = _SSIM_WINDOW**first.ndim, _SSIM_WINDOW // 2
    a, b, aa, bb, ab = (
        ndimage.uniform_filter(values, _SSIM_WINDOW)[(slice(edge, -edge),) * first.ndim]
        for values in (first, second, first * first, second * second, first * second)
    )
    variances, covariance = (moment * count / (count - 1) for moment in (aa + bb - a * a - b * b, ab - a * b))
    brightness = (2 * a * b + 0.01**2) / (a * a + b * b + 0.01**2)
    return float(np.mean(brightness * (2 * covariance + 0.03**2) / (variances + 0.03**2)))


def image_figures(predicted: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """MSE, NCC, SSIM and PSNR, after scaling both images so that the true one spans 0 to 1."""
    low, high = float(true.min()), float(true.max())
    if not 0 < high - low < np.inf or not np.isfinite(predicted).all():
        return {}
    predicted, true = ((image.squeeze().astype(np.float64) - low) / (high - low) for image in (predicted, true))
    mse = float(np.mean((predicted - true) ** 2))
    figures = {
        "mse": mse,
        "ncc": float(np.corrcoef(predicted.ravel(), true.ravel())[0, 1]) if np.ptp(predicted) else 0.0,
    }
    if min(true.shape) >= _SSIM_WINDOW:
        figures["ssim"] = _structural_similarity(predicted, true)
    return figures | ({"psnr_db": float(-10 * np.log10(mse))} if mse else {})


def overlap_figures(found: Roi, true: Roi) -> dict[str, float]:
    """Dice, and the distances from each surface's voxels to the other surface, on the true region's voxels."""
    lattice = true.mask.grid
    index = lattice.to_index(np.concatenate([found.points(), true.points()]))
    start, size = np.floor(index.min(axis=0)) - 1, np.ceil(np.ptp(index, axis=0)) + 4
    if lattice.is_slice:
        start[2], size[2] = 0, 1
    grid = lattice.cropped(start, size)
    points = grid.points().squeeze()
    first, second = (roi.cropped().mask.sample(points) >= 0.5 for roi in (found, true))
    figures = {"dice": float(2 * np.sum(first & second) / (first.sum() + second.sum()))}
    if first.any():
        one, other = (points[mask & ~ndimage.binary_erosion(mask)] for mask in (first, second))
        distances = np.concatenate([KDTree(one).query(other)[0], KDTree(other).query(one)[0]])
        figures |= {"surface_mm": float(distances.mean()), "surface_p95_mm": float(np.percentile(distances, 95))}
    return figures


def jacobian_figures(determinants: np.ndarray) -> dict[str, float]:
    return {
        "jacobian_deviation": float(np.abs(determinants - 1).mean()),
        "folded_percent": float(100 * np.mean(determinants <= 0)),
    }
