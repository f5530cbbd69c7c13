"""The compiled loops of ``patches``. Images are contiguous float32, and places are (i, j) in pixels."""

import numpy as np
from numpy import float32

from motionmodel.compiling import kernel

OUTLIER_STEPS = 0.4
"""The robust cost's unit, as a share of the step from an object to its surroundings."""
FARTHEST_SHADE = float32(-1.1 / OUTLIER_STEPS)
"""Whatever is still less like the object than its surroundings are counts as surroundings."""


@kernel
def _strip(image: np.ndarray, span: int, left: int, top: int, width: int, height: int) -> np.ndarray:
    """A rectangle and ``span`` pixels round it as one run, which keeps inner loops long, less its middle value."""
    line = width + 2 * span
    strip = np.empty((height + 2 * span) * line, float32)
    level = image[top + height // 2, left + width // 2]
    for j in range(height + 2 * span):
        for i in range(line):
            strip[j * line + i] = image[top - span + j, left - span + i] - level
    return strip


@kernel
def _agree(strip: np.ndarray, firsts: np.ndarray, terms: np.ndarray, count: int, gain: float) -> np.ndarray:
    """At each place, the share of a blank image's robust cost that the template removes, at a given ``gain``."""
    levels, costs, blank = np.zeros(count, float32), np.zeros(count, float32), float32(1e-9)
    for n in range(len(firsts)):
        run, share = strip[firsts[n] : firsts[n] + count], terms[n, 2]
        for place in range(count if share else 0):
            levels[place] += share * run[place]
    per_gain = float32(1 / gain)
    for n in range(len(firsts)):
        run, weight, value = strip[firsts[n] : firsts[n] + count], terms[n, 0], terms[n, 1]
        blank += weight * value * value / (1 + value * value)
        for place in range(count):
            residual = max((run[place] - levels[place]) * per_gain, FARTHEST_SHADE) - value
            costs[place] += weight * residual * residual / (float32(1) + residual * residual)
    return float32(1) - costs / float32(blank)


@kernel
def _correlate(strip: np.ndarray, firsts: np.ndarray, terms: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """At each place, the weighted NCC and the covariance."""
    sums, squares, products = np.zeros(count, float32), np.zeros(count, float32), np.zeros(count, float32)
    for n in range(len(firsts)):
        run, weight, value = strip[firsts[n] : firsts[n] + count], terms[n, 0], terms[n, 1]
        for place in range(count):
            pixel = run[place]
            sums[place] += weight * pixel
            squares[place] += weight * pixel * pixel
            products[place] += value * pixel
    for place in range(count):
        variance = max(squares[place] - sums[place] ** 2, float32(1e-4) * squares[place]) + float32(1e-20)
        sums[place] = products[place] / np.sqrt(variance)
    return sums, products


@kernel
def best_peak(
    image: np.ndarray, offsets: np.ndarray, terms: np.ndarray, i: float, j: float, reach: int, apart: float, gain: float
) -> tuple[float, float, float, float, float, float, float, float, float]:
    """The highest local maximum of the NCC within ``reach`` pixels of (i, j), and over ``apart`` from it.

    ``offsets`` (n, 2) are the template's pixels, and ``terms`` (n, 2) their weights and weighted standardised values.
    With a ``gain``, the score is that of ``_agree`` and not the NCC, and ``terms`` (n, 3) are each pixel's weight, its
    value less the core's, and its share in the core.
    Gives the peak's NCC (-1 if there is none), its i and j, the covariance there, the NCC's curvature (ii, jj, ij), the
    NCC of the next highest peak, and the NCC at (i, j) itself.
    """
    span = max(np.abs(offsets).max(), 1)
    rows, columns = image.shape
    if not (abs(i) < 1e6 and abs(j) < 1e6):
        return -1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, -1.0, -1.0
    left, top = max(round(i) - reach, span), max(round(j) - reach, span)
    width, height = min(round(i) + reach + 1, columns - span) - left, min(round(j) + reach + 1, rows - span) - top
    if width < 3 or height < 3:
        return -1.0, i, j, 0.0, 0.0, 0.0, 0.0, -1.0, -1.0
    strip, line = _strip(image, span, left, top, width, height), width + 2 * span
    firsts, count = (span + offsets[:, 1]) * line + span + offsets[:, 0], (height - 1) * line + width
    if gain:
        scores = covariances = _agree(strip, firsts, terms, count, gain)
    else:
        scores, covariances = _correlate(strip, firsts, terms, count)
    ncc = np.empty((height, width), float32)
    for row in range(height):
        ncc[row] = scores[row * line : row * line + width]

    here_i, here_j = min(max(i - left, 0.0), width - 1.001), min(max(j - top, 0.0), height - 1.001)
    x, y = int(here_i), int(here_j)
    u, v = here_i - x, here_j - y
    here = (1 - v) * ((1 - u) * ncc[y, x] + u * ncc[y, x + 1]) + v * ((1 - u) * ncc[y + 1, x] + u * ncc[y + 1, x + 1])

    best, second, x, y = -1.0, -1.0, 0, 0
    for row in range(1, height - 1):
        for column in range(1, width - 1):
            value = ncc[row, column]
            if value <= second or (left + column - i) ** 2 + (top + row - j) ** 2 < apart * apart:
                continue
            if value < ncc[row - 1 : row + 2, column - 1 : column + 2].max():
                continue
            if value > best:
                best, second, x, y = value, best, column, row
            else:
                second = value
    if x == 0:
        return -1.0, i, j, 0.0, 0.0, 0.0, 0.0, -1.0, here
    slope_i, slope_j = (ncc[y, x + 1] - ncc[y, x - 1]) / 2, (ncc[y + 1, x] - ncc[y - 1, x]) / 2
    ii, jj = 2 * best - ncc[y, x + 1] - ncc[y, x - 1] + 1e-6, 2 * best - ncc[y + 1, x] - ncc[y - 1, x] + 1e-6
    limit = 0.98 * np.sqrt(ii * jj)
    ij = min(max((ncc[y + 1, x - 1] + ncc[y - 1, x + 1] - ncc[y + 1, x + 1] - ncc[y - 1, x - 1]) / 4, -limit), limit)
    step_i = min(max((jj * slope_i - ij * slope_j) / (ii * jj - ij * ij), -0.8), 0.8)
    step_j = min(max((ii * slope_j - ij * slope_i) / (ii * jj - ij * ij), -0.8), 0.8)
    peak = min(best + (slope_i * step_i + slope_j * step_j) / 2, 1.0)
    return peak, left + x + step_i, top + y + step_j, gain or covariances[y * line + x], ii, jj, ij, second, here
