"""Tissues, and how each looks in every contrast."""

from enum import IntEnum

import numpy as np

MODALITIES = {"mri": "MR", "t1": "MR", "ct": "CT", "ultrasound": "US"}
"""The contrasts, each with its DICOM modality. ``mri`` is balanced steady-state, as on an MR-linac."""


class Tissue(IntEnum):
    AIR = 0
    SKIN = 1
    FAT = 2
    MUSCLE = 3
    BONE = 4
    MARROW = 5
    CARTILAGE = 6
    FLUID = 7
    LUNG = 8
    LUNG_VESSEL = 9
    HEART = 10
    BLOOD = 11
    LIVER = 12
    LIVER_VESSEL = 13
    SPLEEN = 14
    KIDNEY = 15
    MEDULLA = 16
    BOWEL = 17
    CHYME = 18
    GAS = 19
    TUMOUR = 20


ORGANS = {
    "body": tuple(Tissue)[1:],
    "lungs": (Tissue.LUNG, Tissue.LUNG_VESSEL),
    "liver": (Tissue.LIVER, Tissue.LIVER_VESSEL),
    "spleen": (Tissue.SPLEEN,),
    "kidneys": (Tissue.KIDNEY, Tissue.MEDULLA),
    "myocardium": (Tissue.HEART,),
    "bones": (Tissue.BONE, Tissue.MARROW),
    "tumour": (Tissue.TUMOUR,),
}

# Chosen by eye: balanced MRI, T1 MRI, CT (HU), echo strength; then texture as a share of the signal, and in HU.
_TABLE = {
    Tissue.AIR: (0, 0, -1000, 0.0, 0.0, 0),
    Tissue.SKIN: (330, 380, 30, 1.6, 0.05, 5),
    Tissue.FAT: (690, 820, -100, 1.5, 0.07, 12),
    Tissue.MUSCLE: (205, 330, 48, 0.55, 0.17, 11),
    Tissue.BONE: (50, 70, 720, 4.0, 0.1, 70),
    Tissue.MARROW: (310, 480, 220, 0.2, 0.14, 40),
    Tissue.CARTILAGE: (380, 300, 105, 0.25, 0.07, 9),
    Tissue.FLUID: (950, 130, 8, 0.03, 0.02, 2),
    Tissue.LUNG: (55, 45, -820, 0.5, 0.35, 32),
    Tissue.LUNG_VESSEL: (520, 280, 20, 0.5, 0.05, 8),
    Tissue.HEART: (230, 370, 65, 0.6, 0.07, 6),
    Tissue.BLOOD: (760, 200, 150, 0.04, 0.04, 5),
    Tissue.LIVER: (290, 540, 85, 0.8, 0.07, 7),
    Tissue.LIVER_VESSEL: (740, 200, 165, 0.04, 0.04, 5),
    Tissue.SPLEEN: (440, 380, 100, 0.7, 0.05, 6),
    Tissue.KIDNEY: (480, 420, 160, 0.5, 0.06, 8),
    Tissue.MEDULLA: (620, 270, 95, 0.2, 0.1, 12),
    Tissue.BOWEL: (260, 390, 60, 0.5, 0.12, 10),
    Tissue.CHYME: (600, 250, 15, 1.2, 0.25, 30),
    Tissue.GAS: (15, 15, -950, 2.5, 0.1, 10),
    Tissue.TUMOUR: (540, 290, 38, 0.25, 0.1, 9),
}


def appearance(contrast: str, intensity_seed: int | None = None, fat: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Each tissue's mean value and the size of its texture. With ``intensity_seed`` both are drawn at random.

    ``fat`` is the share of its signal that an MRI sequence leaves to fat.
    """
    table = np.array([_TABLE[tissue] for tissue in Tissue], np.float32)
    values = table[:, list(MODALITIES).index(contrast)]
    if MODALITIES[contrast] == "MR":
        values[[Tissue.FAT, Tissue.MARROW]] *= fat
    texture = table[:, 5] if contrast == "ct" else values * table[:, 4]
    if intensity_seed is not None:
        change, roughness = np.random.default_rng([intensity_seed, 3]).normal(size=(2, len(table))).astype(np.float32)
        change[Tissue.AIR] = 0
        values = values + 25 * change if contrast == "ct" else values * np.exp(0.4 * change)
        texture = texture * np.exp(0.4 * roughness)
    return values, texture
