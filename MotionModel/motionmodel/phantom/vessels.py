"""Vessel trees that fill an organ."""

from dataclasses import dataclass, field

import numpy as np


@dataclass
class VesselTree:
    """Branches as (line of points, radius in mm), and the points where they fork, thickest first."""

    branches: list[tuple[np.ndarray, float]] = field(default_factory=list)
    forks: list[np.ndarray] = field(default_factory=list)


def grow_tree(root: np.ndarray, supplied: np.ndarray, radius_mm: float, rng: np.random.Generator) -> VesselTree:
    """A tree from ``root`` to the points ``supplied`` (n, 3).

    Each branch runs part of the way to the middle of its points, then shares them between two thinner branches.
    """
    tree, waiting = VesselTree(), [(root, supplied)]
    while waiting:
        start, points = waiting.pop(0)
        middle = points.mean(axis=0)
        is_twig = len(points) < 3
        end = start + (middle - start) * (1.0 if is_twig else rng.uniform(0.35, 0.55))
        radius = radius_mm * (len(points) / len(supplied)) ** 0.36
        bend = (start + end) / 2 + rng.normal(size=3) * 0.07 * np.linalg.norm(end - start)
        tree.branches.append((np.array([start, end] if radius < 1.8 else [start, bend, end]), radius))
        if not is_twig:
            tree.forks.append(end)
            spread = points - middle
            order = np.argsort(spread @ np.linalg.eigh(spread.T @ spread)[1][:, -1])
            cut = max(1, round(len(points) * rng.uniform(0.35, 0.65)))
            waiting += [(end, points[order[:cut]]), (end, points[order[cut:]])]
    return tree
