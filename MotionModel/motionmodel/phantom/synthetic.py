"""The built-in patients."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Source, Volume
from motionmodel.phantom import ultrasound
from motionmodel.phantom.anatomy import TUMOUR_SITES, build_anatomy
from motionmodel.phantom.breaths import EXHALE, Breath
from motionmodel.phantom.motion import SlidingMotion, smoothstep
from motionmodel.phantom.patient import Patient
from motionmodel.phantom.tissue_map import tiled
from motionmodel.phantom.tissues import MODALITIES, ORGANS, appearance


class Phantom(Patient):
    """A simulated adult. A seed gives the same anatomy and motion in every contrast.

    ``contrast`` is ``mri`` (balanced), ``t1``, ``ct`` or ``ultrasound``, and ``tumour_site`` is ``liver`` or
    ``lung``. ``amplitude_mm`` is the dome's descent in a normal breath; the seed chooses 13 to 19 mm otherwise.
    ``intensity_seed`` draws each tissue's brightness at random, for training. Volumes have ``spacing_mm`` voxels.
    An ``atypical`` one has a liver, a dome and kidneys from a wider range, and in MRI its fat may be suppressed.
    """

    def __init__(
        self,
        seed: int = 0,
        contrast: str = "mri",
        *,
        tumour_site: str = "liver",
        amplitude_mm: float | None = None,
        intensity_seed: int | None = None,
        spacing_mm: float = 3.0,
        atypical: bool = False,
    ) -> None:
        for kind, choice, known in (("contrast", contrast, MODALITIES), ("tumour site", tumour_site, TUMOUR_SITES)):
            if choice not in known:
                raise InputError(f"There is no {kind} called '{choice}'.", f"choose from {', '.join(known)}")
        self.seed, self.contrast = seed, contrast
        self._anatomy = anatomy = build_anatomy(seed, tumour_site, atypical)
        tissue_map, torso = anatomy.tissue_map, anatomy.torso
        fat = min(np.random.default_rng([seed, 5]).uniform(0.1, 1.3), 1.0) if atypical else 1.0
        values, texture = appearance(contrast, intensity_seed, fat)
        data = tissue_map.render(values) + texture[tissue_map.top] * tiled(anatomy.texture, tissue_map.grid.shape)
        if contrast == "ultrasound":
            data = ultrasound.with_interfaces(data, tissue_map)
        super().__init__(
            Volume(data, tissue_map.grid, Source("the phantom", MODALITIES[contrast])),
            SlidingMotion(torso.cavity, 0.0, torso.apex_mm + 10, seed, amplitude_mm),
            anatomy.landmarks,
            anatomy.tumour,
            Grid.around(tissue_map.grid.corners, spacing_mm),
        )

    @cached_property
    def tissues(self) -> Volume:
        """The ``Tissue`` of each voxel of the reference."""
        return Volume(self._anatomy.tissue_map.labels(), self.reference.grid)

    def mask(self, organ: str, breath: Breath = EXHALE, grid: Grid | None = None) -> Volume:
        """1 inside an organ and 0 outside, at ``breath``. ``ORGANS`` has the names."""
        if organ not in ORGANS:
            raise InputError(f"There is no organ called '{organ}'.", f"choose from {', '.join(ORGANS)}")
        grid = grid or self.grid
        inside = Volume(np.isin(self.tissues.data, ORGANS[organ]).view(np.uint8), self.reference.grid)
        return Volume((inside.sample(self.unmove(grid.points(), breath)) >= 0.5).view(np.uint8), grid)

    @cached_property
    def _noise_scale(self) -> float:
        return {"ct": 600.0, "ultrasound": 150.0}.get(self.contrast, 850.0)

    def _signal(self, grid: Grid, breath: Breath) -> np.ndarray:
        if self.contrast == "ultrasound":
            return ultrasound.scan(self, self.tissues, grid, breath)
        signal = super()._signal(grid, breath)
        if MODALITIES[self.contrast] == "MR":
            # Coils lie in front and behind, and their shading does not move with the tissue.
            _, y, z = np.moveaxis(grid.points(), -1, 0)
            signal *= 0.93 + 0.25 * smoothstep(np.abs(y), 0, 150) - 0.12 * smoothstep(np.abs(z + 20), 80, 240)
        return signal
