"""Finding one target in one plane's frames, and judging how far to believe what was found."""

from __future__ import annotations

import math
from collections import deque
from statistics import median

import numpy as np

from motionmodel.matching.patches import Peak, Template
from motionmodel.motion.local import INFERRED, LOST, MEASURED
from motionmodel.tracking.local.contours import lesion_on_edge, organ_on_edge
from motionmodel.tracking.local.observation import GlobalFit, Observation, ramp
from motionmodel.tracking.local.tuning import OUTLINE, PATCH
from motionmodel.tracking.local.views import TargetImage, TargetView

_SEEN_FRAMES = 3
_RECENT_FRAMES, _GAIN_FRAMES = 15, 61
_SAME_IMAGE = 0.002


def _mismatch(ncc: float) -> float:
    return 1 - ncc + PATCH.least_mismatch


class Probe:
    """Follows ``target`` through the frames of its plane."""

    def __init__(self, target: TargetImage, like_contrast: bool) -> None:
        self.target, self._like_contrast, self._pixel_mm = target, like_contrast, target.plane.pixel_mm
        self._gain = target.plane.shades.span / target.shades.span
        self._near, self._wide = (math.ceil(mm / self._pixel_mm) + 1 for mm in (PATCH.near_mm, PATCH.wide_mm))
        self._nccs: deque[float] = deque(maxlen=_RECENT_FRAMES)
        self._gains: deque[float] = deque(maxlen=_GAIN_FRAMES)
        self._inverted: bool | None = False if like_contrast else None
        self._seen_frames = 0
        self._last: tuple[float, float] | None = None

    def observe(
        self,
        image: np.ndarray,
        place: tuple[float, float],
        held: tuple[float, float],
        height_mm: float,
        fit: GlobalFit,
    ) -> Observation:
        """The ``fit`` puts the target at the pixel ``place``, ``height_mm`` above the plane.

        ``held`` is the shift from there that it had last.
        """
        if self.target.shape is None and abs(height_mm) > 4 * PATCH.beside_mm:
            return Observation()
        view = self.target.view(height_mm)
        if view.outline and view.outline.inner is not None:
            seen = organ_on_edge(self.target, image, view.outline, place, fit) if self._like_contrast else Observation()
            self._seen_frames += seen.outline is not None and seen.variance < OUTLINE.good
            return Observation() if seen.status == LOST and self._seen_frames < _SEEN_FRAMES else seen
        half_slice_mm = self.target.plane.grid.spacing[2] / 2
        beside_mm = 0.0 if view.outline else max(abs(height_mm) - max(half_slice_mm + 1, 0.8 * view.radius_mm), 0)
        if view.template is None or beside_mm > 2 * PATCH.beside_mm:
            return Observation()
        seen = self._patch(image, view, place, held, height_mm, in_plane=not beside_mm)
        if beside_mm:
            return seen._replace(weight=seen.weight * math.exp(-0.5 * (beside_mm / PATCH.beside_mm) ** 2))
        if view.outline and seen.status == MEASURED:
            return lesion_on_edge(self.target, image, view.outline, place, seen, fit, self._like_contrast)
        return seen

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
    ) -> tuple[Peak, float, float]:
        """The likeliest peak, the NCC at ``place``, and the mm to any better peak that had to be passed over."""
        best = template.search(image, *place, self._near)
        least = (PATCH.objects if view.is_object else PATCH.texture).far_ncc
        at_place, cost = best.at_start, _mismatch(best.ncc)
        enough = max(median(self._nccs) - PATCH.fall, PATCH.good_ncc) if self._nccs else 1.0
        starts = [(place[0] + held[0], place[1] + held[1])] + [self._last] * (self._last is not None)
        for number, start in enumerate(starts):
            if start and math.dist(start, place) > self._near / 2 and not (number and best.ncc >= enough):
                peak = template.search(image, *start, self._near)
                if PATCH.held_cost * _mismatch(peak.ncc) < cost and peak.ncc >= least - PATCH.fall:
                    best, cost = peak, PATCH.held_cost * _mismatch(peak.ncc)
        if not widely or (best.ncc >= enough and self._contrast(best, template) > PATCH.least_contrast):
            return best, at_place, 0.0
        far = template.search(image, *place, self._wide)
        if self._contrast(best, template) < PATCH.least_contrast:
            cost = max(cost, _mismatch(PATCH.lost_ncc))
        contrast = self._contrast(far, template)
        if (
            far.ncc < PATCH.good_ncc
            or PATCH.far_cost * _mismatch(far.ncc) > cost
            or not PATCH.least_contrast < contrast < 1 / PATCH.least_contrast
        ):
            return best, at_place, 0.0
        if far.ncc < least or _mismatch(far.ncc) > PATCH.unique * _mismatch(
            max(far.runner_up, view.likeness_elsewhere)
        ):
            return best, at_place, math.dist((far.i, far.j), place) * self._pixel_mm
        return far, at_place, 0.0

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
        gains = [median(self._gains)] if len(self._gains) >= _SEEN_FRAMES else self._gain * np.array([0.7, 1, 1.4])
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
        (peak, at_place, rival_mm), last, self._last = options[inverted], self._last, None
        clear = None
        if (
            in_plane
            and self._like_contrast
            and peak.ncc < PATCH.clean_ncc
            and (clear := self._among_neighbours(image, view.template, peak, place, held, last))
        ):
            (peak, at_place), rival_mm = clear, 0.0
        contrast = self._contrast(peak, view.template)
        faded_mm = self._faded_mm(view, peak.ncc, contrast) if in_plane else 0.0
        if peak.ncc < PATCH.least_ncc or contrast < PATCH.least_contrast:
            should_show = (
                in_plane and view.is_object and (len(self._nccs) >= _SEEN_FRAMES or (visible and self._like_contrast))
            )
            is_gone = peak.ncc < PATCH.lost_ncc or contrast < PATCH.least_contrast
            return Observation(
                LOST if should_show and is_gone else INFERRED, unsure_mm=max(PATCH.rival * rival_mm, faded_mm)
            )
        if rival_mm:
            return Observation(unsure_mm=PATCH.rival * rival_mm)

        shift, variance, is_sharp = self._weighed(view, peak, place, at_place)
        weight = ramp(peak.ncc, PATCH.least_ncc, PATCH.good_ncc)
        misfit_mm = weight * math.dist((peak.i, peak.j), place) * self._pixel_mm if is_sharp else 0.0
        if weight < 1 or not is_sharp or not in_plane:
            return Observation(INFERRED, shift, weight, unsure_mm=faded_mm, misfit_mm=misfit_mm)
        through_mm = self._through_plane(image, peak, height_mm, inverted) if view.is_object and not clear else 0.0
        if _mismatch(peak.ncc) > PATCH.least_mismatch + _SAME_IMAGE or not self.target.is_flat:
            self._nccs.append(peak.ncc)
        if not through_mm:
            self._gains.append(peak.contrast / view.template.contrast)
        self._last, self._inverted = (peak.i, peak.j), inverted
        return Observation(
            INFERRED if through_mm or faded_mm > PATCH.near_mm else MEASURED,
            shift,
            1.0,
            variance,
            max(through_mm, faded_mm),
            misfit_mm=misfit_mm,
        )

    def _faded_mm(self, view: TargetView, ncc: float, contrast: float) -> float:
        """How far through the plane a target that was seen may have gone, as it loses contrast or shape."""
        if self.target.is_flat or len(self._nccs) < _SEEN_FRAMES:
            return 0.0
        left = min(contrast, ncc / max(self._nccs))
        way_out_mm = view.radius_mm + self.target.plane.grid.spacing[2] / 2
        return PATCH.faded * way_out_mm * math.sqrt(ramp(left, PATCH.unfaded, PATCH.least_contrast))

    def _weighed(
        self, view: TargetView, peak: Peak, place: tuple[float, float], at_place: float
    ) -> tuple[tuple[float, float], float, bool]:
        """The posterior shift in pixels, its variance in mm², and whether the match settles it in both directions.

        The shift d minimises (d − m)ᵀ H (d − m) + |d|² / σ², where m is the peak and H its precision. σ is the
        usual error of the fit of the whole, and widens to m as the peak clearly improves on that fit.
        """
        assert view.template is not None
        scale = PATCH.redundancy_mm2 * _mismatch(peak.ncc) / view.template.pixels
        ii, jj, ij = peak.ii / scale, peak.jj / scale, peak.ij / scale
        kind = PATCH.objects if view.is_object else PATCH.texture
        # Coarse pixels alias what they show, which then seems to move unlike its tissue.
        floor = (kind.aliasing * max(self.target.plane.resolution_mm - PATCH.coarsest_mm, 0)) ** 2
        determinant = ii * jj - ij * ij
        loss = 1 + floor * (ii + jj) + floor**2 * determinant
        ii, jj, ij = (ii + floor * determinant) / loss, (jj + floor * determinant) / loss, ij / loss
        i, j = peak.i - place[0], peak.j - place[1]
        improvement = max(1 - _mismatch(peak.ncc) / _mismatch(at_place), 0)
        prior = 1 / (kind.prior_mm**2 + improvement**kind.power * (i * i + j * j) * self._pixel_mm**2)
        share = prior / ((ii + prior) * (jj + prior) - ij * ij)
        back_i, back_j = share * ((jj + prior) * i - ij * j), share * ((ii + prior) * j - ij * i)
        overruled_mm, least = math.hypot(back_i, back_j) * self._pixel_mm, (ii + jj) / 2 - math.hypot((ii - jj) / 2, ij)
        is_sharp = least * (PATCH.sharp_mm**2 + floor * view.is_object) >= 1 and overruled_mm <= 2 * PATCH.sharp_mm
        return (i - back_i, j - back_j), (ii + jj) / (ii * jj - ij * ij + 1e-12) + overruled_mm**2, is_sharp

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
