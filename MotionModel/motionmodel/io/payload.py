"""The bytes of pixels that follow a header, read one image at a time.

pynrrd and SimpleITK read a whole file, and hold two copies or more while they unpack it. SimpleITK also returns wrong
pixels, with no error, from a packed MetaImage that is damaged or does not state its packed size.
"""

import math
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from motionmodel.io.lazy_series import READING
from motionmodel.io.limits import cut_short, existing, parsing
from motionmodel.progress import Progress

_CHUNK_BYTES = 2**18
_MAX_DEFLATE_RATIO = 1032
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_QUICK_TO_UNPACK_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Payload:
    """``size`` bytes from ``offset`` in a file: raw, or packed by gzip or zlib. ``spare`` more bytes may follow."""

    path: Path
    offset: int
    size: int
    packed: bool
    spare: int = 2

    def check(self, packed_size: int = 0) -> None:
        """Refuse a file of the wrong length. A large one is not unpacked if gzip's trailer, or the ``packed_size``
        that its header gives, vouches for it."""
        stored = existing(self.path).stat().st_size - self.offset
        if not self.packed:
            sound = self.offset >= 0 and 0 <= stored - self.size <= self.spare
        elif sound := stored >= max(self.size / _MAX_DEFLATE_RATIO, packed_size, 4):
            with self.path.open("rb") as file:
                file.seek(-4, 2)
                vouched = int.from_bytes(file.read(4), "little") == self.size % 2**32
            if not vouched and not (packed_size and self.size > _QUICK_TO_UNPACK_BYTES):
                sound = sum(map(len, self._chunks())) >= self.size
        if not sound:
            raise cut_short(self.path)

    def _chunks(self) -> Iterator[bytes]:
        total = 0
        with self.path.open("rb") as file, parsing(self.path, "packed data"):
            file.seek(self.offset)
            if not self.packed:
                yield from iter(lambda: file.read(_CHUNK_BYTES), b"")
                return
            unpacker = zlib.decompressobj(_GZIP_OR_ZLIB)
            while not (unpacker.eof and total >= self.size):
                pending = unpacker.unused_data if unpacker.eof else unpacker.unconsumed_tail
                unpacker = zlib.decompressobj(_GZIP_OR_ZLIB) if unpacker.eof else unpacker  # gzip can come in members.
                pending = pending or file.read(_CHUNK_BYTES)
                chunk = unpacker.decompress(pending, 8 * _CHUNK_BYTES)
                total += len(chunk)
                if total > self.size + self.spare or not (pending or chunk or unpacker.eof):
                    raise cut_short(self.path)
                yield chunk

    def arrays(self, dtype: np.dtype, shape: Sequence[int], progress: Progress) -> Iterator[np.ndarray]:
        """As many arrays of ``shape`` as it holds, each in its own memory."""
        size, chunks, left = math.prod(shape) * dtype.itemsize, filter(None, self._chunks()), memoryview(b"")
        for start in range(0, self.size, size):
            memory, done = np.empty(size, np.uint8), 0
            while done < size:
                progress(READING, (start + done) / self.size)
                if not (left := left or memoryview(next(chunks, b""))):
                    raise cut_short(self.path)
                part, left = left[: size - done], left[size - done :]
                memory.data[done : done + len(part)] = part
                done += len(part)
            if start + size == self.size:
                deque(chunks, maxlen=0)  # The checksum comes last.
            array = memory.view(dtype).reshape(shape)
            yield array if dtype.isnative else array.byteswap(inplace=True).view(dtype.newbyteorder("="))
