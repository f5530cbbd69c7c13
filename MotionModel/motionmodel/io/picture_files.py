"""Videos and pictures, as ultrasound is often exported. Neither says how large a pixel is, or how it lies."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, BinaryIO

import numpy as np

from motionmodel.errors import InputError
from motionmodel.imaging import Source
from motionmodel.io.image_files import ImageFile
from motionmodel.io.lazy_series import READING, LazySeries, checked_grid, grey, on_one_grid, with_times
from motionmodel.io.limits import check_pixels, cut_short, parsing
from motionmodel.progress import Progress

_CONTAINERS = "mov,avi,matroska,asf,mpeg,mpegts,mpegvideo,h264,hevc"
_NO_GEOMETRY = frozenset({"spacing", "orientation"})


def _opened(file: BinaryIO) -> Any:
    """FFmpeg would follow a playlist, or a name with a colon, on to the network."""
    import av

    return av.open(file, "r", container_options={"format_whitelist": _CONTAINERS})


def video_frames(file: BinaryIO) -> Iterator[np.ndarray]:
    """Each grey frame (rows, columns), in the order that they are shown."""
    with _opened(file) as video:
        for frame in video.decode(video=0):
            yield grey(frame.to_ndarray(format="rgb24")[None])[0]


class VideoFile(ImageFile):
    def _parsing(self) -> AbstractContextManager[None]:
        import av

        return parsing(self.path, "as a video", av.FFmpegError)

    def series(self) -> LazySeries:
        with self._parsing(), self.path.open("rb") as file, _opened(file) as video:
            stream = video.streams.video[0]
            if stream.codec_context is None:
                raise InputError(f"{self.path} is a video whose codec FFmpeg lacks.", "export it as H.264 or as DICOM")
            stamps, count = [], 0
            for packet in (packet for packet in video.demux(stream) if packet.size):
                count += 1
                if packet.is_corrupt:
                    raise cut_short(self.path)
                if not packet.is_discard:
                    stamps.append(packet.dts if packet.pts is None else packet.pts)
            times = np.sort(np.array(stamps, float)) * float(stream.time_base or 0)
            # An AVI counts the frames that were dropped, and leaves their gaps.
            if max(count, np.ptp(times) * float(stream.average_rate or 0) + 2) < stream.frames:
                raise cut_short(self.path)
            grid = checked_grid(self.path, (stream.codec_context.width, stream.codec_context.height, 1), np.eye(4))
        check_pixels(self.path, (len(times), *grid.size), 1)

        def load(progress: Progress) -> Iterator[np.ndarray]:
            with self._parsing(), self.path.open("rb") as file:
                for index, (_, frame) in enumerate(zip(times, video_frames(file), strict=True)):
                    progress(READING, index / len(times))
                    yield frame.reshape(grid.shape)

        series = on_one_grid(grid, len(times), load, Source(str(self.path), missing=_NO_GEOMETRY))
        return with_times(series, times).noted("Times are the video's own, so it must play at the speed of the scan.")


class PictureFile(ImageFile):
    """One frame, or a frame for each page."""

    def series(self) -> LazySeries:
        from PIL import Image, ImageSequence

        def load(progress: Progress) -> Iterator[np.ndarray]:
            with parsing(self.path, "as a picture", SyntaxError), Image.open(self.path) as picture:
                for page in ImageSequence.Iterator(picture):
                    is_grey = page.mode[0] in "IF" or page.mode == "L"
                    pixels = np.array(page)[None] if is_grey else grey(np.array(page.convert("RGB"))[None])
                    yield pixels.reshape(grid.shape)

        with (
            parsing(self.path, "as a picture", Image.DecompressionBombError, SyntaxError),
            Image.open(self.path) as picture,
        ):
            grid, count = checked_grid(self.path, (*picture.size, 1), np.eye(4)), getattr(picture, "n_frames", 1)
            picture.verify()
        return on_one_grid(grid, count, load, Source(str(self.path), missing=_NO_GEOMETRY))
