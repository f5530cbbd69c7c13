"""Finding where the tissue of one image lies in another."""

from motionmodel.registration.deformable import register, register_phases
from motionmodel.registration.rigid import SAME_PATIENT_SCORE, register_rigid

__all__ = ["SAME_PATIENT_SCORE", "register", "register_phases", "register_rigid"]
