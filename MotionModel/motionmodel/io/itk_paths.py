"""Names by which ITK can open a file on Windows."""

import locale
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_LOCALE = threading.RLock()


@contextmanager
def itk_path(path: Path | str) -> Iterator[str]:
    """SimpleITK hands names to C as UTF-8, and Windows's C runtime reads them in its locale's code page."""
    if sys.platform != "win32" or str(Path(path).resolve()).isascii():
        yield str(path)
        return
    with _LOCALE:
        before = locale.setlocale(locale.LC_CTYPE)
        locale.setlocale(locale.LC_CTYPE, ".UTF8")
        try:
            yield str(path)
        finally:
            locale.setlocale(locale.LC_CTYPE, before)
