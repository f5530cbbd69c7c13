"""Outputs that appear whole or not at all, and never cost the user a file."""

import ctypes
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from motionmodel.errors import InputError

Inputs = Iterable[Path | str | None]

MANIFEST = ".motionmodel-output.json"
"""Lists the files of an output folder that are ours to replace."""

_WORK_PREFIX = ".motionmodel-partial-"
_ABANDONED_S = 7 * 24 * 3600
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def atomic_file(path: Path | str, inputs: Inputs = ()) -> Iterator[Path]:
    """Yield a temporary path of the same name, and move it to ``path`` if the block succeeds."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is a folder or a device.", "give the name of a file to write")
    _protect(path, [target], inputs)
    with _workspace(target.parent) as work:
        yield work / Path(path).name
        _flush(work / Path(path).name)
        (work / Path(path).name).replace(target)


@contextmanager
def atomic_folder(path: Path | str, inputs: Inputs = (), names: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a staging folder whose files replace our earlier output in ``path`` if the block succeeds.

    The user's own files in ``path`` stay. Give the ``names`` that will be written, to learn of a clash on entry.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_dir():
        raise InputError(f"{path} is a file.", "give the name of a folder to write into")
    # An earlier output may lie inside an input folder, as an export does inside its result.
    inputs = [given for given in inputs if given is not None and Path(given).resolve() not in target.parents]
    _protect(path, [target / name for name in _our_files(target)], inputs)
    _refuse_clashes(path, target, names)
    beside = not target.exists() or _is_replaceable(target)
    with _workspace(target.parent if beside else target) as work:
        staging = work / "new"
        staging.mkdir()
        yield staging
        written = _files(staging)
        _refuse_clashes(path, target, written)
        _write_manifest(staging, written)
        for name in [*written, MANIFEST]:
            _flush(staging / name)
        if not target.exists():
            staging.rename(target)
        elif not (beside and _is_replaceable(target) and _exchange(staging, target)):
            _move_in(staging, target, work / "previous")


def _protect(path: Path | str, doomed: list[Path], inputs: Inputs) -> None:
    existing = [file for file in doomed if file.exists()]
    for given in (Path(given) for given in inputs if given is not None and Path(given).exists()):
        if any(file.samefile(given) or file.is_relative_to(given.resolve()) for file in existing):
            raise InputError(f"Writing {path} would overwrite the input {given}.", "choose another output")


def _files(folder: Path) -> set[str]:
    found = (file for file in folder.rglob("*") if file.is_symlink() or not file.is_dir())
    return {file.relative_to(folder).as_posix() for file in found} - {MANIFEST}


def _our_files(folder: Path) -> set[str]:
    try:
        names = json.loads((folder / MANIFEST).read_bytes())["files"]
        return {
            name for name in names if (folder / name).resolve().is_relative_to(folder) and (folder / name).is_file()
        }
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def _write_manifest(folder: Path, names: set[str]) -> None:
    (folder / MANIFEST).write_text(json.dumps({"files": sorted(names)}))


def _refuse_clashes(path: Path | str, target: Path, names: Iterable[str]) -> None:
    for name in sorted(set(names) - _our_files(target)):
        if os.path.lexists(target / name):
            raise InputError(
                f"{path} already holds {name}, which is not an earlier output.", "move it, or choose another folder"
            )


def _is_replaceable(folder: Path) -> bool:
    """Whether the folder holds only our output, and can itself be swapped for another."""
    ours = {folder / name for name in _our_files(folder) | {MANIFEST}}
    ours |= {parent for file in ours for parent in file.parents}
    return (
        (folder / MANIFEST).exists()
        and all(entry in ours for entry in folder.rglob("*"))
        and os.access(folder.parent, os.W_OK)
        and not os.path.ismount(folder)
        and not Path.cwd().is_relative_to(folder)
    )


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    shutil.copymode(second, first)
    return swap is not None and swap(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE) == 0


def _move_in(staging: Path, target: Path, aside: Path) -> None:
    """Move the old files out and then the new ones in, so that two runs never mix. Undo it all on failure."""
    old, new = _our_files(target), _files(staging)
    moves = [(target / name, aside / name) for name in sorted(old)]
    moves += [(staging / name, target / name) for name in sorted(new)]
    aside.mkdir()
    if (target / MANIFEST).exists():
        shutil.copy(target / MANIFEST, aside / MANIFEST)
    _write_manifest(staging.parent, old | new)
    started = []
    try:
        (staging.parent / MANIFEST).replace(target / MANIFEST)
        for source, destination in moves:
            started.append((source, destination))
            destination.parent.mkdir(parents=True, exist_ok=True)
            source.rename(destination)
        (staging / MANIFEST).replace(target / MANIFEST)
    except BaseException:
        for source, destination in reversed(started):
            if not source.exists():
                destination.rename(source)
        (target / MANIFEST).unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            (aside / MANIFEST).rename(target / MANIFEST)
        raise
    finally:
        _remove_empty(target / parent for name in old | new for parent in Path(name).parents[:-1])


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in sorted(set(folders), reverse=True):
        with suppress(OSError):
            folder.rmdir()


def _flush(file: Path) -> None:
    with file.open("r+b") as stream:
        os.fsync(stream.fileno())


def _is_abandoned(work: Path) -> bool:
    """Whether a killed run left this behind. Only POSIX can ask after a process, and only on its own computer."""
    with suppress(OSError, ValueError):
        if os.name == "posix" and work.name.startswith(_work_prefix()):
            try:
                os.kill(int(work.name.removeprefix(_work_prefix()).split("-")[0]), 0)
            except ProcessLookupError:
                return True
        return time.time() - work.stat().st_mtime > _ABANDONED_S
    return False


def _work_prefix() -> str:
    return f"{_WORK_PREFIX}{os.uname().nodename if os.name == 'posix' else ''}-"


@contextmanager
def _workspace(parent: Path) -> Iterator[Path]:
    made = [folder for folder in (parent, *parent.parents) if not folder.exists()]
    try:
        try:
            parent.mkdir(parents=True, exist_ok=True)
            work = Path(tempfile.mkdtemp(prefix=f"{_work_prefix()}{os.getpid()}-", dir=parent))
        except OSError as error:
            raise InputError(f"Cannot write in {parent}: {error.strerror}.", "choose another output") from error
        try:
            yield work
        finally:
            shutil.rmtree(work, ignore_errors=True)
    except BaseException:
        _remove_empty(made)
        raise
    for leftover in filter(_is_abandoned, parent.glob(f"{_WORK_PREFIX}*")):
        shutil.rmtree(leftover, ignore_errors=True)
