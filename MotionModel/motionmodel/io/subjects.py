"""Finding subjects on disk, without reading their images."""

from collections.abc import Sequence
from pathlib import Path

from motionmodel.errors import InputError
from motionmodel.io.folders import files_below
from motionmodel.io.image_files import image_format
from motionmodel.io.limits import existing


def _holds_images(entry: Path) -> bool:
    formats = {image_format(file) for file in ([entry] if entry.is_file() else files_below(entry))}
    return bool(formats - {None, "zip", "picture"})


def subject_paths(given: Sequence[Path]) -> list[Path]:
    """Each file or folder is a subject. A single folder that is not itself DICOM or a study holds the subjects."""
    if len(given) != 1 or not existing(given[0]).is_dir():
        return [existing(path) for path in given]
    entries = sorted(entry for entry in given[0].iterdir() if not entry.name.startswith("."))
    if "dicom" in map(image_format, entries):
        return list(given)
    paths = [entry for entry in entries if _holds_images(entry)]
    if not paths:
        raise InputError(f"{given[0]} holds no images.", "put each subject in it, as one file or one folder")
    return paths
