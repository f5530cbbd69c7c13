"""The compiled loops of ``lattice``. Arrays are contiguous float32, and ``rows`` places each row of pixels in nodes.

Each pixel touches four nodes, so the normal equations couple a node only to its eight neighbours. Their ``terms``
(ii, jj and ij) are kept on a lattice twice as fine, with a margin of one: node ``n`` is at ``2n + 1``, and the term
between two nodes lies half way between them. ``gradients`` holds the right-hand side (i and j), and then the misfit.
"""

import numpy as np
from numpy import float32, uint32

from motionmodel.compiling import kernel

_OUTLIER_SQUARED = float32(0.5)
_SLIDE_MM = 0.25
"""Neighbouring nodes that differ by more than this are taken to slide, and pull on each other no harder."""
_LEAST_MISFIT, _USUAL_MISFIT = 0.09, 0.145
_ANCHOR = 0.01
"""The share of the stiffness that holds a node where it is, so that an empty image has a solution too."""
_SWEEPS = 6
_OVER_RELAXATION = float32(1.5)


@kernel
def warp(reference: np.ndarray, shifts: np.ndarray, rows: np.ndarray, warped: np.ndarray) -> None:
    """Fill ``warped``, with 0 outside the reference. ``shifts`` (2, rows of nodes, columns of pixels) are pixels."""
    height, width = reference.shape
    last_i, last_j = float32(width - 1.001), float32(height - 1.001)
    corners, across, down = np.empty(width, uint32), np.empty(width, float32), np.empty(width, float32)
    flat, one, line = reference.ravel(), uint32(1), uint32(width)
    for j in range(height):
        row = int(rows[j])
        share = rows[j] - float32(row)
        # Two loops, so that the processor can do the first for many pixels at once.
        for i in range(width):
            wanted_i = float32(i) + shifts[0, row, i] + share * (shifts[0, row + 1, i] - shifts[0, row, i])
            wanted_j = float32(j) + shifts[1, row, i] + share * (shifts[1, row + 1, i] - shifts[1, row, i])
            at_i = min(wanted_i, last_i) if wanted_i > 0 else float32(0)
            at_j = min(wanted_j, last_j) if wanted_j > 0 else float32(0)
            warped[j, i] = (at_i == wanted_i) & (at_j == wanted_j)
            across[i], down[i] = at_i - np.floor(at_i), at_j - np.floor(at_j)
            corners[i] = np.int32(np.floor(at_j) * float32(width) + np.floor(at_i))
        for i in range(width):
            upper, lower = corners[i], corners[i] + line
            top = flat[upper] + across[i] * (flat[upper + one] - flat[upper])
            bottom = flat[lower] + across[i] * (flat[lower + one] - flat[lower])
            warped[j, i] *= top + down[i] * (bottom - top)


@kernel
def sum_rows(
    image: np.ndarray,
    warped: np.ndarray,
    weights: np.ndarray,
    per_mm: np.ndarray,
    rows: np.ndarray,
    gradients: np.ndarray,
    terms: np.ndarray,
) -> None:
    """Add each pixel to ``gradients`` and ``terms``, which have rows of nodes but still columns of pixels."""
    height, width = image.shape
    products = np.zeros((6, width), float32)
    per_i, per_j = float32(per_mm[0] / 4), float32(per_mm[1] / 4)
    for j in range(1, height - 1):
        for left in range(width - 2):
            i = left + 1
            residual = image[j, i] - warped[j, i]
            inside = (
                (warped[j, left] != 0) & (warped[j, i + 1] != 0) & (warped[j - 1, i] != 0) & (warped[j + 1, i] != 0)
            )
            weight = float32(inside) * weights[j, i] * _OUTLIER_SQUARED / (_OUTLIER_SQUARED + residual * residual)
            slope_i = per_i * (image[j, i + 1] + warped[j, i + 1] - image[j, left] - warped[j, left])
            slope_j = per_j * (image[j + 1, i] + warped[j + 1, i] - image[j - 1, i] - warped[j - 1, i])
            products[0, i] = weight * slope_i * slope_i
            products[1, i] = weight * slope_j * slope_j
            products[2, i] = weight * slope_i * slope_j
            products[3, i] = weight * slope_i * residual
            products[4, i] = weight * slope_j * residual
            products[5, i] = weight * residual * residual
        row = int(rows[j])
        above, below = float32(row + 1) - rows[j], rows[j] - float32(row)
        for kind in range(3):
            for i in range(width):
                product = products[kind, i]
                terms[kind, 2 * row + 1, i] += above * above * product
                terms[kind, 2 * row + 2, i] += above * below * product
                terms[kind, 2 * row + 3, i] += below * below * product
        for kind in range(3):
            for i in range(width):
                product = products[3 + kind, i]
                gradients[kind, row, i] += above * product
                gradients[kind, row + 1, i] += below * product


@kernel
def tie_neighbours(
    nodes: np.ndarray, stiffness: float, on_change: bool, gradients: np.ndarray, terms: np.ndarray
) -> None:
    """Add a spring from each node to the next one across, and to the next one down.

    Springs are stiffer where the images differ more, since there the nodes would otherwise follow noise. Each axis
    has its own spring, so that tissue which slides along one is still held along the other.
    """
    _, rows, columns = nodes.shape
    for j in range(rows):
        for i in range(columns):
            for axis in range(2):
                terms[axis, 2 * j + 1, 2 * i + 1] += _ANCHOR * stiffness
            for next_j, next_i in ((j, i + 1), (j + 1, i)):
                if next_j == rows or next_i == columns:
                    continue
                noise = (_LEAST_MISFIT + (gradients[2, j, i] + gradients[2, next_j, next_i]) / 2) / _USUAL_MISFIT
                for axis in range(2):
                    stretch = nodes[axis, next_j, next_i] - nodes[axis, j, i]
                    tie = stiffness * noise / np.sqrt(1 + (stretch / _SLIDE_MM) ** 2)
                    terms[axis, 2 * j + 1, 2 * i + 1] += tie
                    terms[axis, 2 * next_j + 1, 2 * next_i + 1] += tie
                    terms[axis, j + next_j + 1, i + next_i + 1] -= tie
                    if not on_change:
                        gradients[axis, j, i] += tie * stretch
                        gradients[axis, next_j, next_i] -= tie * stretch


@kernel
def relax(terms: np.ndarray, gradients: np.ndarray, change: np.ndarray) -> None:
    """Bring ``change``, which has a margin of one node, close to the solution, by successive over-relaxation."""
    _, rows, columns = gradients.shape
    for _ in range(_SWEEPS):
        for j in range(rows):
            # Even nodes and then odd ones, so that none waits for the one before it.
            for first in range(2):
                for pair in range((columns + 1 - first) // 2):
                    i = 2 * pair + first
                    left_i, left_j = gradients[0, j, i], gradients[1, j, i]
                    for down in range(3):
                        for across in range(3):
                            y, x = 2 * j + down, 2 * i + across
                            along_i, along_j = change[0, j + down, i + across], change[1, j + down, i + across]
                            left_i -= terms[0, y, x] * along_i + terms[2, y, x] * along_j
                            left_j -= terms[2, y, x] * along_i + terms[1, y, x] * along_j
                    y, x = 2 * j + 1, 2 * i + 1
                    ii, jj, ij = terms[0, y, x], terms[1, y, x], terms[2, y, x]
                    gain = _OVER_RELAXATION / (ii * jj - ij * ij)
                    change[0, j + 1, i + 1] += gain * (jj * left_i - ij * left_j)
                    change[1, j + 1, i + 1] += gain * (ii * left_j - ij * left_i)
