"""The compiled loops of ``outlines``. Images are contiguous float32, and places are (i, j) in pixels."""

import numpy as np
from numpy import float32

from motionmodel.compiling import kernel


@kernel
def profiles(image: np.ndarray, nodes: np.ndarray, steps: np.ndarray, first: int, count: int) -> np.ndarray:
    """(nodes, count) the image at ``first``, ``first + 1``, … of its own ``steps`` from each of ``nodes``."""
    rows, columns = image.shape
    values = np.empty((len(nodes), count), float32)
    for n in range(len(nodes)):
        for place in range(count):
            i, j = nodes[n, 0] + (first + place) * steps[n, 0], nodes[n, 1] + (first + place) * steps[n, 1]
            i, j = min(i, columns - 1.001) if i > 0 else 0.0, min(j, rows - 1.001) if j > 0 else 0.0
            x, y = int(i), int(j)
            top = image[y, x] + (i - x) * (image[y, x + 1] - image[y, x])
            bottom = image[y + 1, x] + (i - x) * (image[y + 1, x + 1] - image[y + 1, x])
            values[n, place] = top + (j - y) * (bottom - top)
    return values


@kernel
def mismatches(seen: np.ndarray, wanted: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """(nodes, offsets) the least variance of ``seen`` less any of a node's zero-mean ``wanted`` (nodes, kinds, length).

    Each kind adds its own of ``penalties`` (nodes, kinds).
    """
    nodes, kinds, length = wanted.shape
    offsets = seen.shape[1] - length + 1
    costs, sums, squares = np.empty((nodes, offsets), float32), np.empty(offsets, float32), np.empty(offsets, float32)
    for n in range(nodes):
        for kind in range(kinds):
            sums[:], squares[:] = 0, 0
            for place in range(length):
                for offset in range(offsets):
                    difference = seen[n, offset + place] - wanted[n, kind, place]
                    sums[offset] += difference
                    squares[offset] += difference * difference
            for offset in range(offsets):
                cost = squares[offset] / length - (sums[offset] / length) ** 2 + penalties[n, kind]
                costs[n, offset] = cost if kind == 0 else min(cost, costs[n, offset])
    return costs


@kernel
def cheapest_loop(costs: np.ndarray, bend: float) -> np.ndarray:
    """For each node of a closed loop, the fractional offset that minimises ``costs`` plus ``bend`` × each step².

    Min-sum messages go both ways round, and start a little early so that they have forgotten where they began.
    """
    nodes, offsets = costs.shape
    beliefs, lead = costs.copy(), min(nodes, 12)
    message, total = np.empty(offsets, float32), np.empty(offsets + 6, float32)
    one, two, three = float32(bend), float32(4 * bend), float32(9 * bend)
    for way in (1, -1):
        message[:], total[:] = 0, 1e9
        for turn in range(-lead, nodes):
            n = (way * turn) % nodes
            least = message.min()
            for offset in range(offsets):
                if turn >= 0:
                    beliefs[n, offset] += message[offset] - least
                total[offset + 3] = message[offset] - least + costs[n, offset]
            for offset in range(offsets):
                near = min(total[offset + 3], min(total[offset + 2], total[offset + 4]) + one)
                far = min(
                    min(total[offset + 1], total[offset + 5]) + two, min(total[offset], total[offset + 6]) + three
                )
                message[offset] = min(near, far)
    chosen = np.empty(nodes)
    for n in range(nodes):
        best = min(max(beliefs[n].argmin(), 1), offsets - 2)
        before, at, after = costs[n, best - 1], costs[n, best], costs[n, best + 1]
        chosen[n] = best + min(max((before - after) / (2 * max(before - 2 * at + after, 0) + 4 * bend), -0.5), 0.5)
    return chosen
