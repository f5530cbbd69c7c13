"""Everything that a patient's folder holds, by kind."""

from dataclasses import dataclass
from pathlib import Path

from motionmodel.errors import InputError
from motionmodel.io.annotations import is_label_map
from motionmodel.io.folders import SeriesOption, files_below, series_options
from motionmodel.io.image_files import FORMATS, image_format
from motionmodel.io.limits import existing
from motionmodel.io.provenance import file_kind
from motionmodel.io.results import RESULT_FILES
from motionmodel.io.summary import summarise
from motionmodel.progress import Progress, silent

_KINDS = {"segmentation": "contours"} | {kind: kind for kind in ("landmarks", "transform", "trace", "dose", "plan")}
_SUFFIXES = (".seg.nrrd", ".json", ".fcsv", ".csv", ".tsv", ".txt", ".dat", ".vxp", ".tfm", ".h5", ".mat")


@dataclass(frozen=True)
class Item:
    """An image is read from ``path`` with ``Overrides(series=series)``, and anything else from ``path`` alone.

    Attributes:
        kind: That of a ``Series``, or ``contours``, ``landmarks``, ``transform``, ``trace``, ``dose``, ``plan``,
            ``model`` or ``result``. An image that cannot be put together is ``unreadable``; its ``summary`` says why.
    """

    kind: str
    summary: str
    path: Path
    series: str | None = None


def inventory(path: Path | str, progress: Progress = silent) -> list[Item]:
    """The images in a file, folder, zip or DICOMDIR, and then its other inputs. Those of no known kind are left out."""
    path = existing(path)
    files = files_below(path)
    items = [_image(path, option) for option in series_options(path, progress)[0]]
    results = {file.parent for file in files if file.name == RESULT_FILES[-1]}
    items += [Item("result", folder.name, folder) for folder in sorted(results)]
    for index, file in enumerate(files):
        progress("Sorting the files", index / len(files))
        if not (file.parent in results and file.name in RESULT_FILES) and (kind := _other_kind(file)):
            items.append(Item(kind, file.name, file))
    return list({(item.kind, item.path, item.series): item for item in items}.values())


def _image(path: Path, option: SeriesOption) -> Item:
    try:
        series = option.open()
        file = Path(series.source.name)
        if len(series) == 1 and image_format(file) in FORMATS and is_label_map(next(series.images()).data):
            return Item("contours", file.name, file)
        return Item(series.outline().kind, option.summary, path, option.name)
    except InputError as error:
        return Item("unreadable", f"{option.summary}: {error.cause}", path, option.name)


def _other_kind(file: Path) -> str | None:
    if file.name.endswith("_first_label.mha"):  # TrackRAD's, which lies outside a case's images.
        return "contours"
    if image_format(file) is None and file_kind(file) == "fit":
        return "model"
    try:
        return _KINDS.get(summarise(file)["kind"]) if _may_be_other_input(file) else None
    except InputError:
        return None


def _may_be_other_input(file: Path) -> bool:
    if image_format(file) != "dicom":
        return file.name.lower().endswith(_SUFFIXES)
    from motionmodel.io.dicom.objects import modality

    return modality(file) in ("SEG", "RTSTRUCT", "REG", "RTDOSE", "RTPLAN", "RESP")
