"""Whether fine-tuning helped. This module does not import torch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy

from motionmodel.networks.catalogue import WEIGHTS_FILE

ORIGINAL_FILE = "original.safetensors"
LEAST_VOLUMES = 4
"""Of a 4D image, for some to be held out."""
LEAST_FRAMES = 5
"""Of a cine, to judge on."""

# The truth is itself a registration, so less than this is no gain, however steady it is.
_LEAST_GAIN, _LEAST_GAIN_MM = 0.1, 0.1
_BREATH_S = 4.0
_DEEP_SHARE = 0.25


@dataclass(frozen=True)
class PersonaliseResult:
    """Mean errors on the held-out part, and what they were ``measured_against``.

    Attributes:
        default_mm: That of the default method, on the same images.
        deep_before_mm, deep_after_mm, deep_default_mm: The same three in the deepest quarter of those images.
        real_images: How many of them were the patient's own, and not simulated.
        beats: Which of ``original``, ``default`` and ``unmoved`` the personalised weights beat beyond the noise, and
            are no worse than in deep breaths.
    """

    method: str
    before_mm: float
    after_mm: float
    unmoved_mm: float
    measured_against: str
    default_mm: float
    deep_before_mm: float
    deep_after_mm: float
    deep_default_mm: float
    real_images: int
    beats: tuple[str, ...]

    @classmethod
    def of(
        cls,
        method: str,
        errors_mm: Mapping[str, np.ndarray],
        times_s: np.ndarray,
        depths: np.ndarray,
        measured_against: str,
        real: bool,
    ) -> PersonaliseResult:
        """From each image's error with ``original`` and ``personalised`` weights, the ``default``, and ``unmoved``."""
        deep, own = depths >= np.quantile(depths, 1 - _DEEP_SHARE), errors_mm["personalised"]
        beats = tuple(
            name
            for name in ("original", "default", "unmoved")
            if _clearly_lower(own, errors_mm[name], times_s) and own[deep].mean() <= errors_mm[name][deep].mean()
        )

        def means(*names: str, among: np.ndarray | slice = slice(None)) -> list[float]:
            return [round(float(errors_mm[name][among].mean()), 3) for name in names]

        before, after, unmoved, default = means("original", "personalised", "unmoved", "default")
        deepest = means("original", "personalised", "default", among=deep)
        count = len(own) * real
        return cls(method, before, after, unmoved, measured_against, default, *deepest, count, beats)  # type: ignore[call-arg,arg-type]

    @property
    def helped(self) -> bool:
        """Whether the patient's own held-out images show a gain."""
        return self.real_images > 0 and {"original", "unmoved"} <= set(self.beats)

    @property
    def recommended(self) -> str:
        """The weights for this network: ``personalised`` if that ``helped``, and otherwise ``original``."""
        return "personalised" if self.helped else "original"

    @property
    def recommended_weights(self) -> str:
        return WEIGHTS_FILE if self.helped else ORIGINAL_FILE

    @property
    def recommended_method(self) -> str:
        """This network, only if it is now clearly better than the default."""
        return self.method if self.helped and "default" in self.beats else "default"

    @property
    def verdict(self) -> str:
        """For the user to read, in two sentences."""
        if not self.real_images:
            return "No real image was held out, so no gain on the patient is claimed. Check it on their cine."
        if not self.helped:
            return "It gave no clear gain on the patient's held-out images. Keep the method that you use."
        if self.recommended_method == self.method:
            return "It helped, on the patient's held-out images. It also beats the default method there."
        return "It helped this network, on the patient's held-out images. It does not beat the default method."

    @property
    def rows(self) -> list[tuple[str, float, float]]:
        """A name, its error and its error in deep breaths."""
        return [
            ("Before", self.before_mm, self.deep_before_mm),
            ("After", self.after_mm, self.deep_after_mm),
            ("Default method", self.default_mm, self.deep_default_mm),
        ]


def _clearly_lower(own: np.ndarray, other: np.ndarray, times_s: np.ndarray) -> bool:
    """By a paired t interval at 95%. Frames of one breath are not independent, so each breath counts once."""
    breaths = np.unique((times_s - times_s[0]) // _BREATH_S, return_inverse=True)[1]
    gains = np.bincount(breaths, other - own) / np.bincount(breaths)
    if len(gains) < 2:
        return False
    noise = scipy.stats.t.ppf(0.975, len(gains) - 1) * gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(min(gains.mean(), np.mean(other - own)) > max(noise, _LEAST_GAIN * other.mean(), _LEAST_GAIN_MM))
