"""Outputs that appear whole or not at all, and never cost the user a file.

``tempfile`` cannot stage them: on Windows its folders hand an owner-only ACL down to all that is made in them.
"""

import os
import platform
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from motionmodel.errors import InputError
from motionmodel.io.provenance import UNLISTED, Manifest, file_kind, folder_kind

Inputs = Iterable[Path | str | None]

_WORK_PREFIX = ".motionmodel-partial-"
_ABANDONED_S = 7 * 24 * 3600


@contextmanager
def atomic_file(
    path: Path | str, inputs: Inputs | None = None, overwrite: bool = False, kind: str | None = None
) -> Iterator[Path]:
    """Yield a temporary path of the same name, and move it to ``path`` if the block succeeds.

    A command gives its ``inputs``. It never replaces those, and without ``overwrite`` nothing but its own unchanged
    output. Its ``kind``, from ``provenance.file_kind``, brings a refusal before the work. With no ``inputs``, whatever
    is there is replaced.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is a folder or a device.", "give the name of a file to write")
    _protect(path, [target], inputs or ())
    is_guarded = inputs is not None and not overwrite
    if is_guarded:
        Manifest(target.parent).check_file(target.name, kind)
    with _workspace(target.parent) as work:
        yield (new := work / Path(path).name)
        _flush(new)
        if inputs is not None:
            manifest, kind = Manifest(target.parent), kind or file_kind(new)
            if is_guarded:
                manifest.check_file(target.name, kind)
            if kind != UNLISTED:
                manifest.record(kind or "", {target.name: new}, work)
        new.replace(target)


@contextmanager
def atomic_folder(
    path: Path | str, inputs: Inputs = (), names: Iterable[str] = (), overwrite: bool = False
) -> Iterator[Path]:
    """Yield a staging folder, whose files replace the same command's earlier ones in ``path`` if the block succeeds.

    Other files stay. One that is in the way, or has been changed, stops it, unless it may ``overwrite``. Give the
    ``names`` that will be written, to learn of that on entry.
    """
    target = Path(path).resolve()
    if target.exists() and not target.is_dir():
        raise InputError(f"{path} is a file.", "give the name of a folder to write into")
    # An earlier output may lie inside an input folder, as an export does inside its result.
    inputs = [given for given in inputs if given is not None and Path(given).resolve() not in target.parents]

    def check(kind: str | None, written: set[str]) -> Manifest:
        manifest = Manifest(target)
        _protect(path, [target / name for name in manifest.of_kind(kind) | written], inputs)
        if folders := [name for name in sorted(written) if (target / name).is_dir()]:
            raise InputError(f"{Path(path, folders[0])} is a folder, where a file must go.", "choose another output")
        if not overwrite:
            manifest.check_folder(kind, written)
        return manifest

    check(folder_kind(names := set(names)) or None, names)
    with _workspace(target if target.exists() else target.parent) as work:
        (staging := work / "new").mkdir()
        yield staging
        files = {file.relative_to(staging).as_posix(): file for file in staging.rglob("*") if not file.is_dir()}
        for file in files.values():
            _flush(file)
        manifest = check(kind := folder_kind(files), set(files))
        if not target.exists():
            Manifest(staging).record(kind, files, work)
            staging.rename(target)
            return
        old = manifest.of_kind(kind) | {name for name in files if os.path.lexists(target / name)}
        manifest.record(kind, files, work)
        # The old files leave before any new one comes, so that two runs never mix.
        leaving = [(target / name, work / "old" / name) for name in sorted(old)]
        _move_all([*leaving, *((file, target / name) for name, file in files.items())])
        _remove_empty(target / parent for name in old for parent in Path(name).parents[:-1])


def _protect(path: Path | str, doomed: list[Path], inputs: Inputs) -> None:
    existing = [file for file in doomed if file.exists()]
    for given in (Path(given) for given in inputs if given is not None and Path(given).exists()):
        if any(file.samefile(given) or file.is_relative_to(given.resolve()) for file in existing):
            raise InputError(f"Writing {path} would overwrite the input {given}.", "choose another output")


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """All or none. Windows will not move a file that another program has open."""
    try:
        for source, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            source.rename(destination)
    except BaseException:
        for source, destination in reversed(moves):
            if os.path.lexists(destination) and not os.path.lexists(source):
                destination.rename(source)
        raise


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in sorted(set(folders), reverse=True):
        with suppress(OSError):
            folder.rmdir()


def _flush(file: Path) -> None:
    with file.open("r+b") as stream:
        os.fsync(stream.fileno())


def _is_abandoned(work: Path, own_prefix: str) -> bool:
    """Whether a killed run left this behind. Only POSIX can ask after a process, and only on its own computer."""
    with suppress(OSError, ValueError):
        if os.name == "posix" and work.name.startswith(own_prefix):
            try:
                os.kill(int(work.name.removeprefix(own_prefix).split("-")[0]), 0)
            except ProcessLookupError:
                return True
        return time.time() - work.stat().st_mtime > _ABANDONED_S
    return False


@contextmanager
def _workspace(parent: Path) -> Iterator[Path]:
    prefix = f"{_WORK_PREFIX}{platform.node() if os.name == 'posix' else ''}-"
    work = parent / f"{prefix}{os.getpid()}-{secrets.token_hex(4)}"
    made = [folder for folder in work.parents if not folder.exists()]
    try:
        try:
            work.mkdir(parents=True)
        except OSError as error:
            raise InputError(f"Cannot write in {parent}: {error.strerror}.", "choose another output") from error
        yield work
    finally:
        shutil.rmtree(work, ignore_errors=True)
        _remove_empty(made)
    for leftover in parent.glob(f"{_WORK_PREFIX}*"):
        if _is_abandoned(leftover, prefix):
            shutil.rmtree(leftover, ignore_errors=True)
