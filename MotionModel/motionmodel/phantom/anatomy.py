"""A seeded chest and abdomen at exhale."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from motionmodel.imaging import Landmarks, Roi, Volume
from motionmodel.phantom.motion import smoothstep
from motionmodel.phantom.tissue_map import Box, TissueMap, blend_max, blend_min, periodic_noise, tiled
from motionmodel.phantom.tissues import Tissue
from motionmodel.phantom.torso import Torso
from motionmodel.phantom.vessels import grow_tree

TUMOUR_SITES = ("liver", "lung")


@dataclass(frozen=True, eq=False)
class Anatomy:
    """What is the same in every contrast. ``texture`` is a tile of unit noise, in voxels of the canvas."""

    torso: Torso
    tissue_map: TissueMap
    texture: np.ndarray
    landmarks: Landmarks
    tumour: Roi


@lru_cache(maxsize=4)
def build_anatomy(seed: int, tumour_site: str, atypical: bool = False) -> Anatomy:
    """The patient of this seed, with a tumour in the ``liver`` or the right ``lung``; see ``Phantom``."""
    rng = np.random.default_rng([seed, 0])
    torso = Torso(rng)
    organs = _Organs(torso, rng, _Departures.drawn(seed) if atypical else _Departures())
    tissue_map = organs.tissue_map
    organs.paint_gut()
    liver = organs.paint_liver()
    organs.paint_kidneys_and_spleen()
    lung = organs.paint_lungs()
    organs.paint_heart_and_great_vessels()
    ribs = torso.paint_wall(tissue_map, organs.outside, organs.lumps)
    points = {"liver": liver, "lung": lung, "wall": np.concatenate([ribs, torso.paint_spine(tissue_map)])}
    texture = periodic_noise(rng, (72, 64, 80), 0.7, 1.6)
    tumour = organs.paint_tumour(tumour_site)
    # A fork that a later organ has covered is no landmark.
    for kind, vessel in (("liver", Tissue.LIVER_VESSEL), ("lung", Tissue.LUNG_VESSEL)):
        i, j, k = np.rint(tissue_map.grid.to_index(points[kind])).astype(int).T
        points[kind] = points[kind][tissue_map.top[k, j, i] == vessel]
    labels = tuple(f"{kind}-{number + 1}" for kind, found in points.items() for number in range(len(found)))
    return Anatomy(torso, tissue_map, texture, Landmarks(labels, np.concatenate(list(points.values()))), tumour)


@dataclass(frozen=True)
class _Departures:
    """How the organs differ from the average adult's, beyond what every seed varies."""

    longer_liver_mm: float = 0.0
    steeper_dome: float = 1.0
    higher_kidneys_mm: float = 0.0
    liver_vessels: float = 1.0

    @classmethod
    def drawn(cls, seed: int) -> _Departures:
        return cls(*np.random.default_rng([seed, 4]).uniform((-5, 0.7, -10, 0.5), (45, 1.5, 25, 1.5)).tolist())


class _Organs:
    """Paints the cavity's contents. Positions are those of an average adult, scaled and varied by ``_place``."""

    def __init__(self, torso: Torso, rng: np.random.Generator, departures: _Departures) -> None:
        self.torso, self.rng, self._departures = torso, rng, departures
        self.tissue_map = TissueMap(torso.grid, Tissue.FAT)
        self.outside = torso.beyond(self.tissue_map, torso.cavity.radii)
        self.lumps = tiled(periodic_noise(rng, (64, 48, 60), 5.0), torso.grid.shape)
        x, y, _ = self.tissue_map.coordinates()
        x, y = x / float(torso.scale[0]), y / float(torso.scale[1])
        lower_left, steepness, crest = rng.uniform((6, 45, -25), (22, 62, -8)).tolist()
        steepness *= departures.steeper_dome
        right = steepness * (((x + 52) / 78) ** 2 + ((y - crest) / 92) ** 2) ** 1.2
        left = lower_left + steepness * (((x - 56) / 76) ** 2 + ((y - crest - 8) / 90) ** 2) ** 1.2
        self._diaphragm = -blend_min(right, left, 30.0)
        self._slope = np.sqrt(1 + sum(g**2 for g in np.gradient(self._diaphragm, float(torso.grid.spacing[0]))))

    def _place(self, position: ArrayLike, spread_mm: float = 4.0) -> np.ndarray:
        return np.asarray(position) * self.torso.scale + self.rng.uniform(-spread_mm, spread_mm, np.shape(position))

    def _above_diaphragm(self, box: Box) -> np.ndarray:
        return (self.tissue_map.coordinates(box)[2] - self._diaphragm[box[1:]]) / self._slope[box[1:]]

    def _blob(self, centre: ArrayLike, radii: ArrayLike, degrees: ArrayLike = (0, 0, 0)) -> tuple[np.ndarray, Box]:
        axes = Rotation.from_euler("xyz", np.asarray(degrees) + self.rng.uniform(-7, 7, 3), degrees=True).as_matrix()
        sizes = np.asarray(radii) * self.torso.scale.mean() * self.rng.uniform(0.9, 1.1, 3)
        distance, box = self.tissue_map.ellipsoid(self._place(centre), sizes, axes)
        return distance + 1.1 * self.lumps[box], box

    def _tube(self, course: ArrayLike, radius_mm: float, spread_mm: float = 2.0) -> tuple[np.ndarray, Box]:
        knots = self._place(course, spread_mm)
        spline = scipy.interpolate.CubicSpline(np.arange(len(knots)), knots)
        curve = spline(np.linspace(0, len(knots) - 1, 3 * len(knots) - 2))
        return self.tissue_map.tubes([(curve, radius_mm)])

    def _paint_hollow(self, distance: np.ndarray, box: Box, wall_mm: float, gas_above: float) -> None:
        distance = np.maximum(distance + self.lumps[box], self.outside[box] + 4)
        self.tissue_map.paint(Tissue.BOWEL, distance, box)
        self.tissue_map.paint(Tissue.CHYME, distance + wall_mm, box)
        self.tissue_map.paint(Tissue.GAS, np.maximum(distance + wall_mm, 6 * (gas_above + self.lumps[box])), box)

    def paint_gut(self) -> None:
        for level, start in ((-115, 10), (-140, -30), (-160, -70), (-180, -90), (-200, -90)):
            turns = np.linspace(start, 95, 10)[:, None] * (1, 0, 0) + (0, -28, level)
            loops = turns + self.rng.uniform(-1, 1, (10, 3)) * (22, 42, 14)
            self._paint_hollow(*self._tube(loops, 12.0), 3.5, 1.8)
        colon = [(-92, 5, -215), (-88, -12, -178), (-45, -58, -172), (15, -66, -155), (72, -45, -118), (98, 5, -118)]
        self._paint_hollow(*self._tube([*colon, (95, 20, -170), (90, 15, -220)], 16.0, 6.0), 2.5, 0.5)
        self.tissue_map.paint(
            Tissue.SPLEEN, *self._tube([(-15, -12, -128), (10, -16, -110), (45, 6, -100), (70, 22, -90)], 9)
        )
        stomach = [(58, 5, -52), (62, -20, -72), (48, -42, -98), (18, -52, -112)]
        self._paint_hollow(*self._tube(stomach, self.rng.uniform(23, 30), 4.0), 4.5, 1.0)

    def paint_kidneys_and_spleen(self) -> None:
        spleen, box = self._blob((90, 42, -66), (30, 54, 54), (0, -12, 35))
        self.tissue_map.paint(Tissue.SPLEEN, blend_max(spleen, self.outside[box] + 2, 6.0), box)
        higher_mm = self._departures.higher_kidneys_mm
        for side, level in ((-1, higher_mm - 160), (1, higher_mm - 140)):
            self.tissue_map.paint(Tissue.MUSCLE, *self._blob((side * 36, 46, -205), (16, 18, 85)))
            kidney, box = self._blob((side * 68, 40, level), (27, 22, 52), (-12, -side * 12, side * 25))
            x, y, z = self.tissue_map.coordinates(box)
            hilum = np.sqrt(
                ((x - x.mean() + side * 14) / 1.5) ** 2
                + (y - y.mean() + 6) ** 2
                + ((z - float(self.torso.scale[2]) * level) / 2) ** 2
            )
            self.tissue_map.paint(Tissue.FAT, kidney - 3, box)
            self.tissue_map.paint(Tissue.KIDNEY, kidney, box)
            self.tissue_map.paint(Tissue.MEDULLA, kidney + 9 + 3 * np.sin(z / 3.1) * np.sin(x / 3.7 + y / 3.3), box)
            self.tissue_map.paint(Tissue.FAT, hilum - 9, box)

    def paint_liver(self) -> np.ndarray:
        """Returns forks (n, 3) of its vessels."""
        box = self.tissue_map.box(np.array([(-140, -100, -205), (90, 95, 4)]) * self.torso.scale)
        x, y, z = (
            along / size
            for along, size in zip(self.tissue_map.coordinates(box), self.torso.scale.tolist(), strict=True)
        )
        lowest, tip = self.rng.uniform((-118, 50), (-100, 80)).tolist()
        lowest -= self._departures.longer_liver_mm
        ends = round(170 * self._departures.liver_vessels)
        underside = 0.8 * (lowest + 0.5 * x + 38 * smoothstep(y, -70, 25) - 12 - z)
        behind = (y - 95 + 92 * smoothstep(x, -52, -8) + 0.55 * np.maximum(x, 0)) * 0.6
        liver = blend_max(blend_max(underside, behind, 25.0), x - tip, 25.0) + 1.5 * self.lumps[box]
        liver = blend_max(liver, blend_max(self._above_diaphragm(box) + 2, self.outside[box] + 1, 8.0), 18.0)
        self.tissue_map.paint(Tissue.FAT, liver - 2.5, box)
        self.tissue_map.paint(Tissue.LIVER, liver, box)
        self.tissue_map.paint(Tissue.FLUID, *self._blob((-48, -42, -138), (13, 26, 13), (30, 0, -15)))
        forks = [
            self._paint_tree(Tissue.LIVER_VESSEL, liver, box, self._place(root), 6.4, ends)
            for root in ((-22, -8, -92), (-26, 8, -26))
        ]
        return np.concatenate(forks)

    def _paint_tree(
        self, tissue: Tissue, organ: np.ndarray, box: Box, root: np.ndarray, radius_mm: float, ends: int
    ) -> np.ndarray:
        """Fill an organ with vessels. Returns ten of the larger forks that lie well inside it."""
        inside = np.full(self.tissue_map.grid.shape, 99, np.float32)
        inside[box] = organ
        chosen = np.unravel_index(self.rng.choice(np.flatnonzero(organ < -4), ends), organ.shape)
        supplied = self.tissue_map.grid.to_world((np.column_stack(chosen) + [part.start for part in box])[:, ::-1])
        tree = grow_tree(root, supplied, radius_mm, self.rng)
        distance, near = self.tissue_map.tubes(tree.branches)
        self.tissue_map.paint(tissue, np.maximum(distance, inside[near] + 1), near)
        forks = np.array(tree.forks[3:])
        return forks[Volume(inside, self.tissue_map.grid).sample(forks) < -7][:20:2]

    def paint_lungs(self) -> np.ndarray:
        """Returns forks (n, 3) of their vessels."""
        forks = []
        for side in (-1, 1):
            box = self.tissue_map.box(np.array([(0, -98, -115), (side * 135, 95, 200)]) * self.torso.scale)
            x, y, z = self.tissue_map.coordinates(box)
            above = self._above_diaphragm(box)
            self.tissue_map.paint(Tissue.MUSCLE, np.maximum(np.abs(above + 1) - 1.8, -95 - z), box)
            self.tissue_map.paint(Tissue.FAT, 1 - above, box)
            self.tissue_map.paint(Tissue.MUSCLE, self.torso.apex_mm - 0.7 * np.abs(x) + 3 * self.lumps[box] - z, box)
            mediastinum = 3 + 16 * smoothstep(y, -70, -25) - side * x + 1.5 * self.lumps[box]
            apex = z - self.torso.apex_mm + (side * x - 46) ** 2 / 130 + (y - 18) ** 2 / 330
            lung = blend_max(blend_max(mediastinum, 0.7 * apex, 20.0), np.maximum(-above, self.outside[box] - 2), 3.0)
            self.tissue_map.paint(Tissue.LUNG, lung, box)
            heart = np.sqrt((x - 22) ** 2 + (y + 35) ** 2 + (z - 25) ** 2) - 72
            hilum = self._place((side * 26, 10, 78))
            forks.append(self._paint_tree(Tissue.LUNG_VESSEL, np.maximum(lung, -heart), box, hilum, 7.6, 420)[::2])
        return np.concatenate(forks)

    def paint_heart_and_great_vessels(self) -> None:
        def paint_above_diaphragm(
            tissue: Tissue, shape: tuple[np.ndarray, Box], grown_mm: float, gap_mm: float
        ) -> None:
            distance, box = shape
            limit = np.maximum(-self._above_diaphragm(box), self.outside[box]) + gap_mm
            self.tissue_map.paint(tissue, blend_max(distance - grown_mm, limit, 5.0), box)

        turn = (0, 22, -38)
        heart = self._blob((22, -34, 20), (66, 46, 46), turn)
        paint_above_diaphragm(Tissue.FAT, heart, 3, -1)
        paint_above_diaphragm(Tissue.HEART, heart, 0, 2)
        for centre, radii in (
            ((44, -32, 16), (36, 21, 23)),
            ((14, -56, 16), (36, 16, 28)),
            ((-20, -20, 24), (24, 27, 31)),
            ((10, -4, 44), (30, 20, 22)),
        ):
            chamber = self._blob(centre, radii, turn)
            paint_above_diaphragm(Tissue.HEART, chamber, 3, 2)
            paint_above_diaphragm(Tissue.BLOOD, chamber, 0, 6)
        aorta = [(6, -28, 45), (-4, -32, 85), (4, -16, 120), (20, 22, 118), (24, 38, 75), (20, 34, 0), (12, 26, -90)]
        for course, radius in (
            ([*aorta, (8, 18, -160), (6, 14, -230)], 11.5),
            ([(-24, -16, 40), (-22, -14, 100), (-18, -8, 160)], 8.0),
            ([(-24, -8, 12), (-27, 6, -30), (-27, 10, -110), (-21, 12, -230)], 9.5),
            ([(20, -50, 45), (24, -30, 78), (20, -2, 86), (32, 10, 78)], 10.0),
            ([(20, -8, 84), (-4, 0, 80), (-30, 10, 78)], 8.0),
            ([(4, -8, -150), (-6, -12, -112), (-24, -8, -90)], 5.5),
        ):
            distance, box = self._tube(course, radius)
            self.tissue_map.paint(
                Tissue.HEART, np.where(self.tissue_map.top[box] == Tissue.BLOOD, 9, distance - 1), box
            )
            self.tissue_map.paint(Tissue.BLOOD, distance + 0.5, box)
        airways = [[(0, 8, 215), (0, 12, 150), (0, 18, 102)], *([(0, 18, 102), (s * 30, 22, 80)] for s in (-1, 1))]
        for course, radius in zip(airways, (7.5, 5.0, 5.0), strict=True):
            self.tissue_map.paint(Tissue.GAS, *self._tube(course, radius, 0.5))

    def paint_tumour(self, site: str) -> Roi:
        centre = self._place({"liver": (-72, -10, -56), "lung": (-74, 18, 38)}[site], 10.0)
        axes = Rotation.from_rotvec(self.rng.normal(size=3)).as_matrix()
        distance, box = self.tissue_map.ellipsoid(
            centre, self.rng.uniform(10, 15) * self.rng.uniform(0.85, 1.15, 3), axes
        )
        distance = distance + 0.8 * tiled(periodic_noise(self.rng, (32, 32, 32), 2.0), distance.shape)
        self.tissue_map.paint(Tissue.TUMOUR, distance, box)
        grid = self.tissue_map.grid.cropped([part.start for part in box[::-1]], distance.shape[::-1])
        return Roi("tumour", Volume(distance < 0, grid)).cropped()
