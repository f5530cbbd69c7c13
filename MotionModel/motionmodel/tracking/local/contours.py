"""Moving a region's section onto its visible edge."""

from __future__ import annotations

import math

import numpy as np

from motionmodel.matching.outlines import polygon_centroid, smoother
from motionmodel.motion.local import INFERRED, LOST, MEASURED
from motionmodel.tracking.local.observation import GlobalFit, Observation, ramp
from motionmodel.tracking.local.tuning import OUTLINE, PATCH
from motionmodel.tracking.local.views import RegionSection, TargetImage

_NEGLIGIBLE = 0.1


def lesion_on_edge(
    target: TargetImage,
    image: np.ndarray,
    outline: RegionSection,
    place: tuple[float, float],
    seen: Observation,
    fit: GlobalFit,
    like_contrast: bool,
) -> Observation:
    """A small region deforms as the tissue does that it moves with, unless its edge has clearly moved otherwise."""
    nodes = outline.nodes + np.add(place, seen.shift)
    together = math.exp(-((math.hypot(*seen.shift) * target.plane.pixel_mm / OUTLINE.agreement_mm) ** 2))
    if target.is_own and together > _NEGLIGIBLE:
        stretch = (fit.back(outline.nodes + place) - outline.origins) @ fit.grid.inverse[:2, :3].T
        most = PATCH.margin_mm / target.plane.pixel_mm
        nodes = nodes - together * (stretch - stretch.mean(axis=0)).clip(-most, most)
    if not like_contrast:
        return seen._replace(outline=outline, nodes=nodes)
    snap = outline.edges.snap(
        image, target.plane.shades, nodes, OUTLINE.lesion_reach_mm, OUTLINE.lesion_pull, OUTLINE.lesion_bend
    )
    before, after = float(snap.before.mean()), float(snap.after.mean())
    offsets = smoother(len(nodes), OUTLINE.lesion_harmonics) @ snap.offsets_mm
    change = math.sqrt(offsets @ offsets / len(offsets)) / (OUTLINE.least_change_pixels * target.plane.resolution_mm)
    gain = (before - after) / (after + PATCH.least_mismatch)
    if share := ramp(gain, OUTLINE.least_gain, OUTLINE.full_gain) * ramp(change, 0.5, 1.5):
        nodes = nodes + share * offsets[:, None] * snap.steps
        i, j = polygon_centroid(nodes)[0] - outline.centroid - place
        seen = seen._replace(shift=(i, j))
    return seen._replace(outline=outline, nodes=nodes)


def organ_on_edge(
    target: TargetImage, image: np.ndarray, outline: RegionSection, place: tuple[float, float], fit: GlobalFit
) -> Observation:
    """A large region is carried by its inner tissue, and then moved onto its edge."""
    assert outline.inner is not None
    assert target.shape is not None
    start = outline.nodes + outline.carrier @ (fit.moved(outline.inner) - outline.inner_nodes)
    snap = outline.edges.snap(
        image, target.plane.shades, start, OUTLINE.organ_reach_mm, OUTLINE.organ_pull, OUTLINE.organ_bend
    )
    mismatch = float(snap.after.mean())
    if mismatch > OUTLINE.bad:
        return Observation(LOST)
    offsets = smoother(len(start), len(start) / 5) @ snap.offsets_mm
    nodes = start + ramp(mismatch, OUTLINE.bad, OUTLINE.good) * offsets[:, None] * snap.steps
    if target.is_own:
        # If the fit of the whole nearly agrees with the edge all round, it is the steadier of the two.
        outside_mm = target.shape.distance.sample(fit.back(nodes))
        agrees = math.exp(-((np.mean(outside_mm**2) / OUTLINE.agreement_mm**2) ** 2))
        nodes = nodes - agrees * outside_mm[:, None] * snap.steps
    # Of a solid, the section shows only how far the tissue near the plane is from the fit of the whole.
    is_flat = target.shape.is_flat
    i, j = polygon_centroid(nodes)[0] - (outline.centroid + place if is_flat else polygon_centroid(start)[0])
    share = 1.0 if is_flat else min(PATCH.shared_mm / target.extent_mm, 1.0)
    status = MEASURED if is_flat and mismatch < OUTLINE.good else INFERRED
    misfit_mm = math.sqrt(offsets @ offsets / len(offsets))
    return Observation(status, (share * i, share * j), 1.0, mismatch, 0.0, outline, nodes, misfit_mm)
