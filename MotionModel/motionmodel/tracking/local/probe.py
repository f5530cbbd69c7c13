"""Finding one target in one plane's frames, and judging how far to believe what was found."""

from __future__ import annotations

import math
from collections import deque
from statistics import median
from typing import NamedTuple

import numpy as np

from motionmodel.imaging import Grid
from motionmodel.matching.outlines import outward, polygon_centroid, smoother
from motionmodel.matching.patches import Peak, Template
from motionmodel.motion import Basis
from motionmodel.motion.local import INFERRED, LOST, MEASURED
from motionmodel.tracking.local.tuning import OUTLINE, PATCH
from motionmodel.tracking.local.views import Outline, TargetImage, TargetView

_RECENT_FRAMES = 15
_INNER_STEPS = 3
_NEGLIGIBLE = 0.1
_SAME_IMAGE = 0.002


class Observation(NamedTuple):
    """What a frame says of a target.

    Attributes:
        shift: (i, j) in pixels, from where the fit of the whole puts it.
        weight: How much of that applies, from 0 to 1.
        variance: Of the match, in mm².
        through_mm: How far it seems to have moved through the plane, in a direction that the match does not tell.
        outline, nodes: Its section, and where that lies in the frame (n, 2).
    """

    status: int = INFERRED
    shift: tuple[float, float] = (0.0, 0.0)
    weight: float = 0.0
    variance: float = 0.0
    through_mm: float = 0.0
    outline: Outline | None = None
    nodes: np.ndarray | None = None


class GlobalFit(NamedTuple):
    """The fit of the whole frame, whose working pixels are ``grid``, around a target that it has moved by ``shift``."""

    basis: Basis
    coefficients: np.ndarray
    grid: Grid
    shift: np.ndarray

    def moved(self, points: np.ndarray) -> np.ndarray:
        """The pixels (n, 2) at which it puts ``points`` (n, 3) of the reference that lie well inside an organ."""
        places = (points + self.shift)[None]
        for _ in range(_INNER_STEPS):
            places = points - self.basis.displacement(places, self.coefficients[None])
        return self.grid.to_index(places[0])[:, :2]

    def back(self, pixels: np.ndarray) -> np.ndarray:
        """The points (n, 3) of the reference that it shows at ``pixels`` (n, 2)."""
        places = self.grid.origin + pixels @ self.grid.affine[:3, :2].T
        return places + self.basis.displacement(places[None], self.coefficients[None])[0]


def _ramp(value: float, zero: float, one: float) -> float:
    return min(max((value - zero) / (one - zero), 0.0), 1.0)


def _mismatch(ncc: float) -> float:
    return 1 - ncc + PATCH.least_mismatch


class Probe:
    """Follows ``target`` through the frames of its plane."""

    def __init__(self, target: TargetImage, like_contrast: bool) -> None:
        self.target, self._like_contrast, self._pixel_mm = target, like_contrast, target.plane.pixel_mm
        self._gain = target.plane.shades.span / target.shades.span
        self._near, self._wide = (math.ceil(mm / self._pixel_mm) + 1 for mm in (PATCH.near_mm, PATCH.wide_mm))
        self._nccs: deque[float] = deque(maxlen=_RECENT_FRAMES)
        self._gains: deque[float] = deque(maxlen=_RECENT_FRAMES)
        self._inverted: bool | None = False if like_contrast else None
        self._last: tuple[float, float] | None = None

    def observe(
        self,
        image: np.ndarray,
        place: tuple[float, float],
        held: tuple[float, float],
        height_mm: float,
        fit: GlobalFit,
    ) -> Observation:
        """Args:
        place: (i, j) where the fit of the whole puts the target, ``height_mm`` above the plane.
        held: The shift from there that it had last.
        """
        if self.target.shape is None and abs(height_mm) > 4 * PATCH.beside_mm:
            return Observation()
        view = self.target.view(height_mm)
        if view.outline and view.outline.inner is not None:
            return self._organ(image, view.outline, place, fit)
        half_slice_mm = self.target.plane.grid.spacing[2] / 2
        beside_mm = 0.0 if view.outline else max(abs(height_mm) - max(half_slice_mm + 1, 0.8 * view.radius_mm), 0)
        if view.template is None or beside_mm > 2 * PATCH.beside_mm:
            return Observation()
        seen = self._patch(image, view, place, held, height_mm, in_plane=not beside_mm)
        if beside_mm:
            return Observation(INFERRED, seen.shift, seen.weight * math.exp(-0.5 * (beside_mm / PATCH.beside_mm) ** 2))
        return self._lesion(image, view.outline, place, seen, fit) if view.outline and seen.status == MEASURED else seen

    def _contrast(self, peak: Peak, template: Template) -> float:
        """As a share of what it should be. Before any frame has shown the target, that is known only roughly."""
        gain = peak.contrast / (template.contrast + 1e-20)
        if self._gains:
            return gain / median(self._gains)
        return math.sqrt(max(gain / self._gain, 0)) if self._like_contrast else 1.0

    def _search(
        self,
        image: np.ndarray,
        view: TargetView,
        template: Template,
        place: tuple[float, float],
        held: tuple[float, float],
        widely: bool,
    ) -> tuple[Peak, float, bool]:
        """The likeliest peak, the NCC at ``place``, and whether a better peak elsewhere had to be passed over."""
        best = template.search(image, *place, self._near)
        least = PATCH.good_ncc if view.is_object else PATCH.texture_ncc
        at_place, cost = best.at_start, _mismatch(best.ncc)
        enough = max(median(self._nccs) - PATCH.fall, PATCH.good_ncc) if self._nccs else 1.0
        starts = [(place[0] + held[0], place[1] + held[1])] + [self._last] * (self._last is not None)
        for number, start in enumerate(starts):
            if start and math.dist(start, place) > self._near / 2 and not (number and best.ncc >= enough):
                peak = template.search(image, *start, self._near)
                if PATCH.held_cost * _mismatch(peak.ncc) < cost and peak.ncc >= least - PATCH.fall:
                    best, cost = peak, PATCH.held_cost * _mismatch(peak.ncc)
        if not widely or (best.ncc >= enough and self._contrast(best, template) > PATCH.least_contrast):
            return best, at_place, False
        far = template.search(image, *place, self._wide)
        if self._contrast(best, template) < PATCH.least_contrast:
            cost = max(cost, _mismatch(PATCH.lost_ncc))
        contrast = self._contrast(far, template)
        if (
            far.ncc < least
            or PATCH.far_cost * _mismatch(far.ncc) > cost
            or not PATCH.least_contrast < contrast < 1 / PATCH.least_contrast
        ):
            return best, at_place, False
        if _mismatch(far.ncc) > PATCH.unique * _mismatch(max(far.runner_up, view.likeness_elsewhere)):
            return best, at_place, True
        return far, at_place, False

    def _among_neighbours(
        self,
        image: np.ndarray,
        template: Template,
        peak: Peak,
        place: tuple[float, float],
        held: tuple[float, float],
        last: tuple[float, float] | None,
    ) -> tuple[Peak, float] | None:
        """An object's peak, and its NCC at ``place``, if the plain ``peak`` was misled by what lies beside it."""
        if abs(template.step) * self._gain < PATCH.visible_noises * self.target.plane.noise:
            return None
        reach = math.ceil(PATCH.robust_mm / self._pixel_mm) + 1
        gains = [median(self._gains)] if len(self._gains) >= 3 else self._gain * np.array([0.7, 1, 1.4])
        here, gain = max((template.search_robustly(image, peak.i, peak.j, reach, gain), gain) for gain in gains)
        best = here
        for start in filter(None, ((place[0] + held[0], place[1] + held[1]), last)):
            if math.dist(start, (peak.i, peak.j)) > reach / 2:
                best = max(best, template.search_robustly(image, *start, self._near, gain))
        if best.ncc < PATCH.good_share:
            far = template.search_robustly(image, *place, self._wide, gain)
            best = far if far.ncc > max(best.ncc, far.runner_up) + PATCH.clear_share else best
        misled = peak.ncc < PATCH.good_ncc or best.ncc > here.at_start + PATCH.better_share
        if best.ncc < PATCH.least_share or not misled:
            return None
        return best._replace(ncc=max(math.sqrt(best.ncc), PATCH.good_ncc)), 0.0

    def _patch(
        self,
        image: np.ndarray,
        view: TargetView,
        place: tuple[float, float],
        held: tuple[float, float],
        height_mm: float,
        in_plane: bool,
    ) -> Observation:
        assert view.template is not None
        visible = view.template.contrast * self._gain > PATCH.visible_noises * self.target.plane.noise
        options = {
            inverted: self._search(
                image,
                view,
                view.template.inverted() if inverted else view.template,
                place,
                held,
                in_plane and (visible or view.is_object),
            )
            for inverted in ((False, True) if self._inverted is None else (self._inverted,))
        }
        inverted = max(options, key=lambda key: options[key][0].ncc)
        (peak, at_place, rivalled), last, self._last = options[inverted], self._last, None
        clear = None
        if (
            in_plane
            and self._like_contrast
            and peak.ncc < PATCH.clean_ncc
            and (clear := self._among_neighbours(image, view.template, peak, place, held, last))
        ):
            (peak, at_place), rivalled = clear, False
        contrast = self._contrast(peak, view.template)
        if peak.ncc < PATCH.least_ncc or contrast < PATCH.least_contrast:
            should_show = in_plane and view.is_object and (len(self._nccs) >= 3 or (visible and self._like_contrast))
            return Observation(
                LOST if should_show and (peak.ncc < PATCH.lost_ncc or contrast < PATCH.least_contrast) else INFERRED
            )

        # The match is weighed against the fit of the whole, whose prior widens as the match clearly improves on it.
        scale = PATCH.redundancy_mm2 * _mismatch(peak.ncc) / view.template.pixels
        ii, jj, ij = peak.ii / scale, peak.jj / scale, peak.ij / scale  # The precision, per mm².
        if not view.is_object:  # Coarse pixels alias texture, which then moves unlike its tissue.
            floor = (PATCH.aliasing * max(self.target.plane.resolution_mm - PATCH.coarsest_mm, 0)) ** 2
            determinant = ii * jj - ij * ij
            loss = 1 + floor * (ii + jj) + floor**2 * determinant
            ii, jj, ij = (ii + floor * determinant) / loss, (jj + floor * determinant) / loss, ij / loss
        i, j = peak.i - place[0], peak.j - place[1]
        improvement = max(1 - _mismatch(peak.ncc) / _mismatch(at_place), 0)
        usual_mm, power = (
            (PATCH.prior_mm, PATCH.object_power) if view.is_object else (PATCH.texture_prior_mm, PATCH.texture_power)
        )
        prior = 1 / (usual_mm**2 + improvement**power * (i * i + j * j) * self._pixel_mm**2)
        determinant = (ii + prior) * (jj + prior) - ij * ij
        shift = (
            i - prior * ((jj + prior) * i - ij * j) / determinant,
            j - prior * ((ii + prior) * j - ij * i) / determinant,
        )
        least = (ii + jj) / 2 - math.hypot((ii - jj) / 2, ij)
        weight = _ramp(peak.ncc, PATCH.least_ncc, PATCH.good_ncc)
        overruled_mm = math.dist(shift, (i, j)) * self._pixel_mm
        if weight < 1 or rivalled or overruled_mm > 2 * PATCH.sharp_mm or least < PATCH.sharp_mm**-2 or not in_plane:
            return Observation(INFERRED, shift, weight * (not rivalled))

        through_mm = self._through_plane(image, peak, height_mm, inverted) if view.is_object and not clear else 0.0
        if _mismatch(peak.ncc) > PATCH.least_mismatch + _SAME_IMAGE or not self.target.is_flat:
            self._nccs.append(peak.ncc)
        if not through_mm:
            self._gains.append(peak.contrast / view.template.contrast)
        self._last, self._inverted = (peak.i, peak.j), inverted
        return Observation(
            INFERRED if through_mm else MEASURED,
            shift,
            1.0,
            (ii + jj) / (ii * jj - ij * ij) + overruled_mm**2,
            through_mm,
        )

    def _through_plane(self, image: np.ndarray, peak: Peak, height_mm: float, inverted: bool) -> float:
        """How far away lies a section of the reference that matches clearly better, or 0."""
        if self.target.is_flat or (self._nccs and peak.ncc > max(self._nccs) - PATCH.fall / 2):
            return 0.0
        least, found = _mismatch(peak.ncc) / PATCH.far_cost, 0.0
        for depth_mm in PATCH.depths_mm:
            if template := self.target.view(height_mm + depth_mm).template:
                other = (template.inverted() if inverted else template).search(image, peak.i, peak.j, 2)
                if _mismatch(other.ncc) < least:
                    least, found = _mismatch(other.ncc), abs(depth_mm)
        return found

    def _lesion(
        self, image: np.ndarray, outline: Outline, place: tuple[float, float], seen: Observation, fit: GlobalFit
    ) -> Observation:
        """A small region deforms as the tissue does that it moves with, unless its edge has clearly moved otherwise."""
        nodes = outline.nodes + np.add(place, seen.shift)
        together = math.exp(-((math.hypot(*seen.shift) * self._pixel_mm / OUTLINE.agreement_mm) ** 2))
        if self.target.is_own and self.target.shape and together > _NEGLIGIBLE:
            outside_mm = self.target.shape.distance.sample(fit.back(outline.nodes + place))
            stretch = smoother(len(nodes), OUTLINE.lesion_harmonics) @ outside_mm.clip(
                -PATCH.margin_mm, PATCH.margin_mm
            )
            nodes = nodes - together / self._pixel_mm * stretch[:, None] * outward(nodes)
            nodes += outline.centroid + np.add(place, seen.shift) - polygon_centroid(nodes)[0]
        if not self._like_contrast:
            return seen._replace(outline=outline, nodes=nodes)
        snap = outline.edges.snap(
            image, self.target.plane.shades, nodes, OUTLINE.lesion_reach_mm, OUTLINE.lesion_pull, OUTLINE.lesion_bend
        )
        before, after = float(snap.before.mean()), float(snap.after.mean())
        if share := _ramp((before - after) / (after + PATCH.least_mismatch), OUTLINE.least_gain, OUTLINE.full_gain):
            nodes = (
                nodes + share * (smoother(len(nodes), OUTLINE.lesion_harmonics) @ snap.offsets_mm)[:, None] * snap.steps
            )
            i, j = polygon_centroid(nodes)[0] - outline.centroid - place
            seen = seen._replace(shift=(i, j))
        return seen._replace(outline=outline, nodes=nodes)

    def _organ(self, image: np.ndarray, outline: Outline, place: tuple[float, float], fit: GlobalFit) -> Observation:
        """A large region is carried by its inner tissue, and then moved onto its edge."""
        assert outline.inner is not None
        assert self.target.shape is not None
        if not self._like_contrast:
            return Observation()
        start = outline.nodes + outline.carrier @ (fit.moved(outline.inner) - outline.inner_nodes)
        snap = outline.edges.snap(
            image, self.target.plane.shades, start, OUTLINE.organ_reach_mm, OUTLINE.organ_pull, OUTLINE.organ_bend
        )
        mismatch = float(snap.after.mean())
        if mismatch > OUTLINE.bad:
            return Observation(LOST if len(self._nccs) >= 3 else INFERRED)
        offsets = smoother(len(start), len(start) / 5) @ snap.offsets_mm
        nodes = start + _ramp(mismatch, OUTLINE.bad, OUTLINE.good) * offsets[:, None] * snap.steps
        if self.target.is_own:
            # If the fit of the whole nearly agrees with the edge all round, it is the steadier of the two.
            outside_mm = self.target.shape.distance.sample(fit.back(nodes))
            agrees = math.exp(-((np.mean(outside_mm**2) / OUTLINE.agreement_mm**2) ** 2))
            nodes = nodes - agrees * outside_mm[:, None] * snap.steps
        if is_good := mismatch < OUTLINE.good:
            self._nccs.append(1 - mismatch)
        # Of a solid, the section shows only how far the tissue near the plane is from the fit of the whole.
        is_flat = self.target.shape.is_flat
        i, j = polygon_centroid(nodes)[0] - (outline.centroid + place if is_flat else polygon_centroid(start)[0])
        share = 1.0 if is_flat else min(PATCH.shared_mm / self.target.extent_mm, 1.0)
        return Observation(
            MEASURED if is_good else INFERRED, (share * i, share * j), 1.0, mismatch, 0.0, outline, nodes
        )
