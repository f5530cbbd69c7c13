"""Which command wrote a file, and whether anyone has changed it since."""

import gzip
import hashlib
import json
import os
import re
import zlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from motionmodel.errors import InputError, enable

MANIFEST = ".motionmodel-output.json"
UNLISTED = "fit"
"""Nothing edits a model, so its content says all, and no manifest lists it."""

_FOLDER_KINDS = {
    "truth.csv": "simulate",
    "recording.json": "serve",
    "states.safetensors": "track",
    "exported.csv": "export",
    "original.safetensors": "personalise",
    "tests.csv": "evaluate",
    "breathing.gif": "demo",
    "position000.seq.nrrd": "write_series",
}
"""A command's folder is known by a file that it always writes. The first that is there counts."""

_FILE_KINDS = {
    "fit": rb'.{8}\{.*\\"content\\": \\"model\\"',
    "train": rb'.{8}\{.*"__metadata__":\{"motionmodel":(?!.*\\"content\\": \\"result)',
    "register": rb"NRRD0004\ntype: double\ndimension: 4\n.*\nintent_code:=1006\n\n"
    rb"|ObjectType = Image\n.*\nElementNumberOfChannels = 3\nElementType = MET_DOUBLE\n"
    rb"|\\\x01\0\0.{36}\x05\0.{6}\x01\0\x03\0.{16}[\xee\xef]\x03@\0",  # NIfTI: three doubles in each voxel.
    # Volumes, and not slices. The last release did not say what a sequence's content is.
    "reconstruct": rb'NRRD0004\ntype: \w+\ndimension: 4\n[^\n]*\nsizes: \d+ \d+ (?!1 ).*?\nlabels: "" "" "" "[a-z]+"\n'
    rb'.*?\nMotionModel:=(?![^\n]*"(content": "images|modality": "CT))',
    "reconstruct order": rb"volume,position,frame,synthetic\r\n",
    "reconstruct signal": rb"position,frame,time_s,depth_mm,phase_percent,end_exhale,trusted\r\n",
    "reconstruct quality": rb'\{\r?\n  ".*\n  "synthetic_slices": \[',
    "forecast": rb"time_s,horizon_ms,[^\n]*\r\n",
    "replay": rb"frame,time_s,horizon_ms,label,l,p,s,radius95_mm,ok,[^\n]*delay_ms,problem[^\n]*\r\n",
    "report": rb"\s*<!doctype html>.*<title>Breathing motion report</title>",
}
"""How each single file begins, in this release and the last."""

_START_BYTES = 2**18
_CLOCK_STEP_S = 2.0
"""The coarsest that a file system keeps times: FAT's."""


def folder_kind(names: Collection[str]) -> str:
    """The command that writes these files, or "" for any other."""
    return next((kind for name, kind in _FOLDER_KINDS.items() if name in names), "")


def file_kind(path: Path) -> str | None:
    """The command that writes such a file, by its content."""
    with suppress(OSError, EOFError, zlib.error), (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        start = file.read(_START_BYTES)
        return next((kind for kind, pattern in _FILE_KINDS.items() if re.match(pattern, start, re.DOTALL)), None)
    return None


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class _Entry:
    """``sha256`` is that of the latest output and of the one before, which a run that is killed leaves in place."""

    kind: str
    sha256: list[str]


class Manifest:
    """The hidden list, in a folder, of the files that commands wrote there."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._entries = folder, dict[str, _Entry]()
        with suppress(OSError, ValueError, LookupError, TypeError):
            listed = json.loads((folder / MANIFEST).read_bytes())["files"]
            for name in listed:
                if (folder / name).resolve().is_relative_to(folder) and (folder / name).is_file():
                    is_described = isinstance(listed, dict)
                    self._entries[name] = _Entry(**listed[name]) if is_described else self._dated(name, listed)

    def _dated(self, name: str, listed: list[str]) -> _Entry:
        """The last release listed only names, once the files were written. A newer file has been changed."""
        file, written = self._folder / name, (self._folder / MANIFEST).stat().st_mtime
        return _Entry(folder_kind(listed), [_digest(file)] if file.stat().st_mtime <= written + _CLOCK_STEP_S else [])

    def of_kind(self, kind: str | None) -> set[str]:
        return {name for name, entry in self._entries.items() if entry.kind == kind}

    def check_file(self, name: str, kind: str | None) -> None:
        """Stop unless the file is absent, empty, or an unchanged output of ``kind``; with None, of any command."""
        file = self._folder / name
        if file.exists() and file.stat().st_size and not kind == UNLISTED == file_kind(file):
            self._check(name, self._entries[name].kind if name in self._entries else file_kind(file), kind)

    def check_folder(self, kind: str | None, names: Collection[str]) -> None:
        """Stop if writing ``names`` would lose anything but unchanged output of ``kind``, or mix two commands'."""
        own = self.of_kind(kind)
        for name in sorted(own | {name for name in names if os.path.lexists(self._folder / name)}):
            self._check(name, self._entries[name].kind if name in self._entries else None, kind)
        if kind is not None and not own:
            for name in _FOLDER_KINDS.keys() & self._entries.keys():
                self._check(name, self._entries[name].kind, kind)

    def _check(self, name: str, found: str | None, wanted: str | None) -> None:
        file, entry = self._folder / name, self._entries.get(name)
        if found is None:
            cause = f"{file.parent} already holds {file.name}, which is not an earlier output."
        elif wanted is not None and found != wanted:
            command, _, part = found.partition(" ")
            cause = (
                f"{file} was written by {f'`{command}`' if found else 'another command'}{part and f', as its {part}'}."
            )
        elif entry and file.name != MANIFEST and _digest(file) not in entry.sha256:
            cause = f"{file} has been changed since it was written."
        else:
            return
        raise InputError(cause, "choose another output", enable("overwrite", "to write there all the same"))

    def record(self, kind: str, files: Mapping[str, Path], work: Path) -> None:
        """List the ``files`` that are about to take these names. ``work`` is a folder on the same disk."""
        for name, file in files.items():
            before = [_digest(self._folder / name)] if name in self._entries else []
            before = [digest for digest in before if digest in self._entries[name].sha256]
            self._entries[name] = _Entry(kind, list(dict.fromkeys([*before, _digest(file)])))
        listed = {name: vars(entry) for name, entry in sorted(self._entries.items())}
        (work / MANIFEST).write_text(json.dumps({"files": listed}))
        (work / MANIFEST).replace(self._folder / MANIFEST)
