"""The body wall and the skeleton, which stay nearly still."""

from __future__ import annotations

import numpy as np
import scipy

from motionmodel.imaging import Grid
from motionmodel.phantom.motion import ANGLES, SlidingCavity, smoothstep
from motionmodel.phantom.tissue_map import TissueMap
from motionmodel.phantom.tissues import Tissue

_VOXEL_MM = 2.0
_VERTEBRA_MM = 27.0

# An average adult, by height above the right dome: the cavity's half-width, and its reach to the front and back.
_LEVELS = (-230, -160, -70, 0, 70, 130, 170, 210)
_HALF_WIDTH = (120, 121, 131, 130, 121, 103, 80, 55)
_FRONT = (84, 89, 95, 94, 83, 61, 41, 28)
_BACK = (70, 76, 86, 90, 89, 82, 73, 64)


class Torso:
    """One patient's build. ``scale`` stretches the average adult along L, P and S; the right dome is at S = 0."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.scale = rng.uniform(0.92, 1.06) * rng.uniform((0.93, 0.9, 0.94), (1.07, 1.1, 1.06))
        self._fat_mm, self._muscle_mm, self._squareness = rng.uniform((5, 12, 2.2), (19, 17, 2.6)).tolist()
        self._first_disc_mm = float(rng.uniform(0, _VERTEBRA_MM))
        margin = self._fat_mm * 1.3 + self._muscle_mm + 20
        corners = np.array([(-135, -97, -200), (135, 98, 195)]) * self.scale + np.outer((-1, 1), (margin, margin, 0))
        self.grid = Grid.around(corners, _VOXEL_MM)
        levels = self.grid.origin[2] + _VOXEL_MM * np.arange(self.grid.size[2])
        outline = np.array([_HALF_WIDTH, _FRONT, _BACK]) * self.scale[[0, 1, 1], None]
        outline *= 1 + rng.normal(0, 0.012, outline.shape)
        self._outline = scipy.interpolate.PchipInterpolator(np.array(_LEVELS) * self.scale[2], outline, axis=1)
        self.cavity = SlidingCavity((0.0, 0.0), levels, self._radii(*self._outline(levels)))
        self.apex_mm = 172 * float(self.scale[2])

    def _radii(self, half_width: np.ndarray, front: np.ndarray, back: np.ndarray) -> np.ndarray:
        across = np.abs(np.cos(ANGLES)) / half_width[:, None]
        deep = np.abs(np.sin(ANGLES)) / np.where(ANGLES < 0, front[:, None], back[:, None])
        return ((across**self._squareness + deep**self._squareness) ** (-1 / self._squareness)).astype(np.float32)

    def spine(self, level: np.ndarray | float) -> np.ndarray:
        """The P of the middle of the vertebral body at each S."""
        return (0.66 * self._outline(level)[2]).astype(np.float32)

    def spread(self, tissue_map: TissueMap, table: np.ndarray) -> np.ndarray:
        """A table over levels and ``ANGLES`` at every voxel."""
        x, y, _ = tissue_map.coordinates()
        position = np.interp(np.arctan2(y, x), ANGLES, np.arange(len(ANGLES)))
        finer = np.linspace(0, len(ANGLES) - 1, 8 * (len(ANGLES) - 1) + 1)
        table = np.array([np.interp(finer, np.arange(len(ANGLES)), row) for row in table], np.float32)
        return table.take(np.rint(8 * position).astype(int), axis=1)

    def beyond(self, tissue_map: TissueMap, radii: np.ndarray) -> np.ndarray:
        """How far each voxel is outside the surface with these radii."""
        x, y, _ = tissue_map.coordinates()
        distance = self.spread(tissue_map, radii)
        return np.subtract(np.hypot(x, y), distance, out=distance)

    def paint_wall(self, tissue_map: TissueMap, outside: np.ndarray, lumps: np.ndarray) -> np.ndarray:
        """Paint all that lies ``outside`` the cavity. Returns points (n, 3) in the ribs."""
        levels, cavity = self.cavity.levels, self.cavity.radii
        height = (levels / self.scale[2])[:, None]
        from_back = np.abs((ANGLES + np.pi / 2) % (2 * np.pi) - np.pi)
        half_width, front, back = self._outline(np.minimum(levels, 60 * self.scale[2]))
        shoulders = smoothstep(height[:, 0], 60, 190)
        frame = np.maximum(
            self._radii(half_width + 8 * shoulders, front - 32 * shoulders, back - 10 * shoulders), cavity
        )
        muscle = frame + self._muscle_mm + 11 * np.exp(-(((from_back - 0.3) / 0.25) ** 2))
        muscle -= 5 * smoothstep(from_back, 2.0, 3.1)
        skin = muscle + self._fat_mm * (0.8 + 0.5 * smoothstep(height, 20, -150) * smoothstep(from_back, 0.5, 2.0))

        tissue_map.paint(Tissue.MUSCLE, -outside)
        past_muscle = self.beyond(tissue_map, muscle) + 0.8 * lumps
        # A sheet of fat parts the deep muscles from the outer ones.
        tissue_map.paint(Tissue.FAT, np.minimum(np.abs(past_muscle + 0.55 * outside - 9 + lumps) - 0.1, -past_muscle))
        past_skin = self.beyond(tissue_map, skin)
        tissue_map.paint(Tissue.SKIN, -past_skin - 2)
        tissue_map.paint(Tissue.AIR, -past_skin)
        return self._paint_ribs(tissue_map, outside, from_back)

    def _paint_ribs(self, tissue_map: TissueMap, outside: np.ndarray, from_back: np.ndarray) -> np.ndarray:
        levels = self.cavity.levels[:, None]
        bone, cartilage = np.full((2, *self.cavity.radii.shape), 99.0)
        points = []
        for rib in range(12):
            bony_to = np.interp(rib, (0, 5, 9, 11), (2.6, 2.55, 1.9, 1.1))
            fall = np.interp(rib, (0, 6), (14, 30)) * np.minimum(from_back, bony_to)
            rise = np.interp(rib, (0, 3, 6, 9), (0, 5, 80, 85)) * np.maximum(from_back - bony_to, 0)
            course = (186 - 24.5 * rib - fall + rise) * self.scale[2]
            away = np.abs(levels - course) / 1.35
            ends_at = np.interp(rib, (6, 9, 10, 11), (3.1, 2.4, 1.5, 1.1))
            bone = np.minimum(bone, away + 90 * np.maximum(from_back - bony_to, 0))
            cartilage = np.minimum(
                cartilage, away + 90 * np.maximum(np.maximum(bony_to - from_back, from_back - ends_at), 0)
            )
            for at in {3: (11, 79, 150), 5: (30, 120, 170), 8: (4, 100, 155)}.get(rib, ()):
                radius = self.cavity.radius(ANGLES[at], course[at]) + 6.5
                points.append((radius * np.cos(ANGLES[at]), radius * np.sin(ANGLES[at]), course[at]))
        beside_sternum = np.maximum((np.pi - from_back) * self.cavity.radii - 11, 0)
        past_sternum = np.maximum(np.abs(levels - 75 * self.scale[2]) - 75 * self.scale[2], 0)
        bone = np.minimum(bone, np.hypot(beside_sternum, past_sternum))
        depth = (outside - 6.5) ** 2
        tissue_map.paint(Tissue.CARTILAGE, np.sqrt(self.spread(tissue_map, cartilage**2) + depth) - 4.2)
        distance = np.sqrt(self.spread(tissue_map, bone**2) + depth)
        tissue_map.paint(Tissue.BONE, distance - 4.8)
        tissue_map.paint(Tissue.MARROW, distance - 2.7)
        return np.array(points)

    def paint_spine(self, tissue_map: TissueMap) -> np.ndarray:
        """Paint the vertebrae, discs and cord. Returns the middles (n, 3) of some discs."""
        box = tissue_map.box([(-48, 15, -999), (48, 150, 999)])
        x, y, z = tissue_map.coordinates(box)
        y = y - self.spine(z)
        radius = np.interp(z, (-200, 200), (19, 12.5)).astype(np.float32)
        from_disc = np.abs((z - self._first_disc_mm + _VERTEBRA_MM / 2) % _VERTEBRA_MM - _VERTEBRA_MM / 2)
        body = np.hypot(x / 1.12, y) - radius + 1.8 * smoothstep(from_disc, 3, 12)
        behind = y - radius - 8
        canal = np.hypot(x, behind) - 7
        sloping = np.abs((z + 0.6 * behind - self._first_disc_mm) % _VERTEBRA_MM - 17)
        arch = np.maximum(canal - 5, sloping - 9)
        spinous = np.maximum(np.maximum(np.abs(x) - 3, np.abs(behind - 17) - 12), sloping - 7)
        transverse = np.maximum(np.hypot(behind - 4 - 0.2 * np.abs(x), from_disc - 9) - 4.5, np.abs(x) - 28)
        vertebra = np.minimum(np.minimum(body, arch), np.minimum(spinous, transverse))
        tissue_map.paint(
            Tissue.MUSCLE, np.hypot(x, np.minimum(behind - 22, 0)) - 27 + 3 * np.maximum(behind - 22, 0), box
        )
        tissue_map.paint(Tissue.BONE, vertebra, box)
        tissue_map.paint(Tissue.MARROW, np.maximum(vertebra + 1.8, np.where(body < 0, 4.2 - from_disc, -9)), box)
        tissue_map.paint(Tissue.CARTILAGE, np.maximum(body - 0.5, from_disc - 2.6), box)
        tissue_map.paint(Tissue.FLUID, canal, box)
        tissue_map.paint(Tissue.MUSCLE, canal + 3.3, box)
        discs = self._first_disc_mm + _VERTEBRA_MM * np.array([-4, -2, 0, 2])
        return np.column_stack([np.zeros(4), self.spine(discs), discs])
