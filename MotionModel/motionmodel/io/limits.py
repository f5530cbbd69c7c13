"""How large an input may be, and what a broken one is told."""

import math
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from motionmodel.errors import InputError

MAX_PIXEL_BYTES = 16 * 2**30
MAX_IMAGE_VOXELS = 2**30
MAX_IMAGES = 250_000
MAX_FILES = 500_000
MAX_HEADER_BYTES = 128 * 2**20
MAX_TEXT_BYTES = 64 * 2**20
MAX_ROWS = 1_000_000
MAX_LINE_LENGTH = 50_000
MAX_COLUMNS = 1_000
MAX_LANDMARKS = 10_000
MAX_ROIS = 500

_MALFORMED: tuple[type[Exception], ...] = (
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError, StopIteration),
    *(EOFError, OSError, zlib.error, struct.error),
)


def check_limit(path: Path | str, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(
            f"{path} has {count:,} {what}, and the limit is {limit:,}.",
            "keep only the part that you need, or export it again if it is damaged",
        )


def check_pixels(path: Path | str, sizes: Iterable[int], item_bytes: int) -> int:
    """The bytes that an array of ``sizes`` needs, once it is known to be neither empty nor too large."""
    sizes = [int(size) for size in sizes]
    if min(sizes) < 1:
        raise damaged(path, "its header gives an axis no pixels")
    check_limit(path, math.prod(sizes) * item_bytes, MAX_PIXEL_BYTES, "bytes of pixels")
    return math.prod(sizes) * item_bytes


def existing(path: Path | str) -> Path:
    """``path``, once it is known to be a folder or a file with something in it."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist.", "check the path")
    if not path.is_dir() and not path.stat().st_size:
        raise damaged(path, "it is empty")
    return path


def read_text(path: Path) -> str:
    if existing(path).is_dir():
        raise InputError(f"{path} is a folder.", "give a file")
    check_limit(path, path.stat().st_size, MAX_TEXT_BYTES, "bytes")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text.", "save it as UTF-8 (in a spreadsheet: CSV UTF-8)") from None


def damaged(path: Path | str, cause: str) -> InputError:
    return InputError(f"{path} cannot be read: {cause}.", "export or copy it again")


def cut_short(path: Path | str) -> InputError:
    return damaged(path, "it does not hold the pixels that its header promises, so it is truncated or damaged")


@contextmanager
def parsing(path: Path | str, what: str, *others: type[Exception]) -> Iterator[None]:
    """Report whatever a parser raises on malformed bytes as an error in the input."""
    malformed = (*_MALFORMED, *others)
    try:
        yield
    except (PermissionError, FileNotFoundError):
        raise
    except RuntimeError as error:  # ITK's messages are for its programmers.
        raise damaged(path, f"it is not valid {what}") from error
    except malformed as error:
        detail = (
            f"no {error}" if isinstance(error, KeyError) else (str(error).strip().splitlines() or ["malformed"])[-1]
        )
        raise damaged(path, f"it is not valid {what} ({detail[:160].rstrip('.')})") from error
