"""The breathing phase that a series' description names."""

import re

_PERCENT = re.compile(r"(?<![\d.])(\d+(?:\.\d+)?)\s*%\s*(in\b|ex\b)?", re.IGNORECASE)
_SETTING = (
    r"(?<![a-z])(?:asir(?:[- ]?v)?|ar|ss|ir|safire|admire|iris|aidr(?: ?3d)?|i?dose|imr|mbir|dlir|karl|blend\w*"
    r"|iterative|strength|denois\w*|overlap|zoom|fov)(?![a-z])"
)
_SETTINGS = (
    re.compile(rf"{_SETTING}[\s:=_-]*\d+(?:\.\d+)?\s*%?", re.IGNORECASE),
    re.compile(rf"\d+(?:\.\d+)?\s*%[\s_-]*{_SETTING}", re.IGNORECASE),
)
_CARDIAC = re.compile(r"(?i)diast|syst(?:ol|\b)|\br-?r\b|\becg\b")


def without_settings(description: str) -> tuple[str, tuple[str, ...]]:
    """A description less its settings of the reconstruction, such as ``ASIR 30%``, and those settings."""
    found: list[str] = []
    for pattern in _SETTINGS:
        found += pattern.findall(description)
        description = pattern.sub(" ", description)
    return description, tuple(found)


def named_phase(description: str, whole: bool = False) -> tuple[float | None, str]:
    """The phase in ``Gated, 30.0%``, ``T=30%,PR=25% -> 35%`` or ``40% Ex``, and its limb: ``in``, ``ex`` or "".

    A range such as ``0-90%`` is an average or a projection. In and Ex give the depth of a breath, and are put in
    the order of a cycle that starts at full inhale. A ``whole`` comment must itself be about the phase.
    """
    if "%" not in description or _CARDIAC.search(description):
        return None, ""
    if target := re.search(r"\bT\s*=\s*(\d+)\s*%", description):
        return float(target[1]), ""
    description = without_settings(description)[0]
    found = _PERCENT.findall(description)
    if len(found) != 1 or re.search(r"(?<![\w.])\d\d?\s*-\s*\d+\s*%", description) or float(found[0][0]) > 100:
        return None, ""
    if whole and not re.search(r"(?i)^[\d. ]+%|phase|gated|resp", description):
        return None, ""
    percent, limb = float(found[0][0]), found[0][1].lower()
    return {"": percent, "in": (50 + percent / 2) % 100, "ex": 50 - percent / 2}[limb], limb


def untied(phases: list[tuple[float | None, str]]) -> list[float | None]:
    """The two limbs meet at each end of the breath. Where both have a bin there, the one that arrives comes first."""
    present = set(phases)
    ends: dict[tuple, float] = {(0, "in"): 99.5} if (0, "ex") in present else {}
    ends |= {(50, "ex"): 49.5} if (50, "in") in present else {}
    return [ends.get(phase, phase[0]) for phase in phases]
