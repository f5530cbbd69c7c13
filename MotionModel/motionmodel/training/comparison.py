"""Whether fine-tuning helped. This module does not import torch."""

from dataclasses import dataclass

from motionmodel.networks.catalogue import WEIGHTS_FILE

ORIGINAL_FILE = "original.safetensors"
_LEAST_GAIN = 0.02


@dataclass(frozen=True)
class PersonaliseResult:
    """Mean errors on the held-out part, and what they were ``measured_against``."""

    method: str
    before_mm: float
    after_mm: float
    unmoved_mm: float
    measured_against: str

    @property
    def recommended(self) -> str:
        """``personalised`` if that is clearly better, and otherwise ``original``."""
        return "personalised" if self.after_mm < (1 - _LEAST_GAIN) * self.before_mm else "original"

    @property
    def recommended_weights(self) -> str:
        return WEIGHTS_FILE if self.recommended == "personalised" else ORIGINAL_FILE
