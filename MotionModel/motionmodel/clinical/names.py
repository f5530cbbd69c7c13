"""What a region's name says that it is."""

import re
from collections.abc import Sequence

_TARGETS = (r"(?<![a-z])gtv", r"(?<![a-z])ctv", r"tumou?r|lesion|target")
_ITV, _PTV = r"(?<![a-z])i[gc]?tv", r"(?<![a-z])ptv"
_OVER_PHASES = (
    r"(?:(?<![a-z])|(?<=tv))(?:m(?:in)?ip|aip|av[ge]|average|union|envelope|all[ _-]*phases)(?![a-z])"
    r"|4d[ _-]?(?:ct|mri?)?$|(?<!\d)0+%?[ _]*(?:-|to)[ _]*90"
)
_OUTLINES = r"body|external|skin|couch"
_NOT_ORGANS = rf"[gcip]tv|tumou?r|lesion|target|{_OUTLINES}|^label-"


def _says(pattern: str, name: str) -> bool:
    return bool(re.search(pattern, name.strip(), re.IGNORECASE))


def holds_breathing(name: str) -> bool:
    """Whether it is an ITV or a PTV, or was drawn over all of the phases, as ``GTV_MIP`` is."""
    return _says(f"{_ITV}|{_PTV}|{_OVER_PHASES}", name)


def stays_still(name: str) -> bool:
    """Whether it is a planned volume or an outline, which does not move with the tissue."""
    return holds_breathing(name) or _says(_OUTLINES, name)


def could_be_organ(name: str) -> bool:
    return not _says(_NOT_ORGANS, name)


def likely_targets(names: Sequence[str]) -> list[str]:
    """The GTVs among ``names``, or else the CTVs, or the tumours, or all of them; of one phase, if there are such."""
    likely = [[name for name in names if _says(words, name)] for words in _TARGETS]
    of_one_phase = ([name for name in each if not holds_breathing(name)] for each in likely)
    return next(filter(None, (*of_one_phase, *likely)), list(names))


def only_planned(kind: str, names: Sequence[str]) -> str | None:
    """The one ``ITV`` or ``PTV`` among ``names``, unless there are none or several."""
    found = [name for name in names if (_says(_PTV, name) if kind == "PTV" else _says(_ITV, name) > _says(_PTV, name))]
    return found[0] if len(found) == 1 else None
