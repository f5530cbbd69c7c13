"""Everything that a patient's folder holds, by kind."""

from dataclasses import dataclass
from pathlib import Path

from motionmodel.errors import InputError
from motionmodel.io.folders import files_below, series_options
from motionmodel.io.image_files import image_format
from motionmodel.io.limits import existing
from motionmodel.io.summary import summarise
from motionmodel.progress import Progress, silent

_KINDS = {"segmentation": "contours"} | {kind: kind for kind in ("landmarks", "transform", "trace", "dose", "plan")}
_SUFFIXES = (".seg.nrrd", ".json", ".fcsv", ".csv", ".tsv", ".txt", ".dat", ".vxp", ".tfm", ".h5", ".mat")


@dataclass(frozen=True)
class Item:
    """An image is read from ``path`` with ``Overrides(series=series)``, and anything else from ``path`` alone.

    Attributes:
        kind: That of a ``Series``, or ``contours``, ``landmarks``, ``transform``, ``trace``, ``dose`` or ``plan``.
            An image that cannot be put together is ``unreadable``, and its ``summary`` says why.
    """

    kind: str
    summary: str
    path: Path
    series: str | None = None


def inventory(path: Path | str, progress: Progress = silent) -> list[Item]:
    """The images in a folder, zip or DICOMDIR, and then its other inputs. Files of no known kind are passed over."""
    path, items = existing(path), []
    for option in series_options(path, progress)[0]:
        try:
            items.append(Item(option.open().outline().kind, option.summary, path, option.name))
        except InputError as error:
            items.append(Item("unreadable", f"{option.summary}: {error.cause}", path, option.name))
    for file in filter(_may_be_other_input, files_below(path)):
        try:
            kind = _KINDS.get(summarise(file)["kind"])
        except InputError:
            continue
        items += [Item(kind, file.name, file)] if kind else []
    return items


def _may_be_other_input(file: Path) -> bool:
    if image_format(file) != "dicom":
        return file.name.lower().endswith(_SUFFIXES)
    from motionmodel.io.dicom.objects import modality

    return modality(file) in ("SEG", "RTSTRUCT", "REG", "RTDOSE", "RTPLAN", "RESP")
