"""B-mode images: a cone from a probe on the skin, speckle that moves with the tissue, and shadows."""

from __future__ import annotations

from functools import cache

import numpy as np
from scipy import ndimage

from motionmodel.imaging import Grid, Volume
from motionmodel.phantom.breaths import EXHALE, Breath
from motionmodel.phantom.patient import Patient
from motionmodel.phantom.tissue_map import TissueMap, periodic_noise
from motionmodel.phantom.tissues import Tissue

_HALF_ANGLE = np.radians(38)
_PROBE_RADIUS_MM = 35.0
_REACH_MM = 200.0
_RANGES = 100
_SPECKLE_VOXEL_MM = 0.8
_DYNAMIC_RANGE_DB = 46.0

# What the scanner's depth gain leaves of the attenuation, in dB per mm. Bone and bowel gas shadow far less than in
# life, as though the sonographer had found a window.
_LOSS = np.full(len(Tissue), 0.03, np.float32)
_LOSS[[Tissue.FLUID, Tissue.BLOOD, Tissue.LIVER_VESSEL]] = -0.04
_LOSS[[Tissue.BONE, Tissue.MARROW, Tissue.GAS]] = 0.5
_LOSS[[Tissue.LUNG, Tissue.LUNG_VESSEL, Tissue.AIR]] = 0.7

_IMPEDANCE = np.ones(len(Tissue), np.float32)
_IMPEDANCE[[Tissue.LUNG, Tissue.LUNG_VESSEL, Tissue.GAS]] = 0.0
_IMPEDANCE[[Tissue.FAT, Tissue.LIVER_VESSEL, Tissue.BLOOD, Tissue.FLUID]] = 0.88


def with_interfaces(echo: np.ndarray, tissue_map: TissueMap) -> np.ndarray:
    """Add the bright echoes from where two tissues meet."""
    return np.maximum(echo, 0) + 14 * np.sqrt(sum(slope**2 for slope in np.gradient(tissue_map.render(_IMPEDANCE))))


def scan(patient: Patient, tissues: Volume, grid: Grid, breath: Breath) -> np.ndarray:
    """Grey levels from 0 to 255 on ``grid``."""
    apex, axes = _probe(patient, tissues, grid)
    points = grid.points()
    ahead, across, up = np.moveaxis((points - apex) @ axes, -1, 0)
    azimuth, elevation = np.arctan2(across, ahead), np.arctan2(up, np.hypot(across, ahead))
    depth = np.sqrt(ahead**2 + across**2 + up**2) - _PROBE_RADIUS_MM
    seen = (np.maximum(np.abs(azimuth), np.abs(elevation)) < _HALF_ANGLE) & (depth > 0) & (depth < _REACH_MM)

    fan = np.linspace(-_HALF_ANGLE, _HALF_ANGLE, 80 if grid.is_slice else 40, dtype=np.float32)
    tilt, turn = np.meshgrid(np.zeros(1, np.float32) if grid.is_slice else fan, fan, indexing="ij")
    beams = np.stack([np.cos(tilt) * np.cos(turn), np.cos(tilt) * np.sin(turn), np.sin(tilt)], axis=-1) @ axes.T
    ranges = _PROBE_RADIUS_MM + np.linspace(0, _REACH_MM, _RANGES, dtype=np.float32)
    crossed = _nearest(tissues, patient.unmove(apex + beams[..., None, :] * ranges[:, None], breath))
    # Gel fills the air between the probe and the skin.
    loss = _LOSS[crossed] * np.maximum.accumulate(crossed != Tissue.AIR, axis=-1)
    loss_db = ndimage.gaussian_filter(np.cumsum(loss, axis=-1) * (_REACH_MM / _RANGES), 1.0)
    shares = (elevation[seen] / _HALF_ANGLE + 1) / 2, (azimuth[seen] / _HALF_ANGLE + 1) / 2, depth[seen] / _REACH_MM
    index = [share * (count - 1) for share, count in zip(shares, loss_db.shape, strict=True)]

    origins = patient.unmove(points[seen], breath)
    speckle = ndimage.map_coordinates(_speckle(), origins.T / _SPECKLE_VOXEL_MM, order=1, mode="grid-wrap")
    decibels = 20 * np.log10(patient.reference.sample(origins) * speckle + 1e-4)
    decibels -= ndimage.map_coordinates(loss_db, index, order=1, mode="nearest")
    image = np.zeros(grid.shape, np.float32)
    image[seen] = 255 * np.clip(0.56 + decibels / _DYNAMIC_RANGE_DB, 0.03, 1)
    return image


def _probe(patient: Patient, tissues: Volume, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The apex of the cone, and as columns the directions ahead, across and out of its plane.

    It looks at the tumour from the front, or from the right for a slice that faces the front.
    """
    target, normal = patient.move(patient.tumour.centroid, EXHALE), np.array([1.0, 0, 0])
    if grid.is_slice:
        normal = grid.normal
        target = target - normal * ((target - grid.origin) @ normal)
    ahead = np.array([0, 1, 0.3] if abs(normal[1]) < 0.7 else [1, 0, 0.3])
    ahead -= normal * (ahead @ normal)
    ahead /= np.linalg.norm(ahead)
    back = np.arange(0.0, 300.0)
    in_body = _nearest(tissues, patient.unmove(target - np.outer(back, ahead), EXHALE)) != Tissue.AIR
    apex = target - ahead * (back[in_body.argmin()] + _PROBE_RADIUS_MM - 6)
    return apex.astype(np.float32), np.column_stack([ahead, np.cross(normal, ahead), normal]).astype(np.float32)


def _nearest(labels: Volume, points: np.ndarray) -> np.ndarray:
    index = np.rint(labels.grid.to_index(points)).astype(int)
    return labels.data.ravel()[np.ravel_multi_index(tuple(index.T[::-1]), labels.grid.shape, mode="clip").T]


@cache
def _speckle() -> np.ndarray:
    """A tile of Rayleigh-distributed amplitudes."""
    rng = np.random.default_rng(0)
    return np.hypot(*(periodic_noise(rng, (80, 90, 100), 0.9) for _ in range(2))) / np.float32(1.25)
