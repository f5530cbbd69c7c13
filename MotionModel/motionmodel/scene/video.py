"""A video of the views, which say for themselves what they show."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from motionmodel.io.atomic import atomic_file
from motionmodel.scene.nodes.images import browser_of
from motionmodel.scene.study import Study

_FOOTER_PX = 26
_WIDEST = 1280
_TICK = Fraction(1, 1000)
_LOOPS = 3
_H264 = {"crf": "23", "preset": "veryfast", "maxrate": "1100k", "bufsize": "1100k"}
"""At most 8.4 MB a minute."""


def film_steps(study: Study, start_s: float, stop_s: float) -> list[tuple[int, float]]:
    """Each step to film, with its time in the video. A single breath has no stretch to choose, and is repeated."""
    times_s = study.paths.times_s
    if study.is_timed:
        steps = np.flatnonzero((times_s >= start_s - 1e-3) & (times_s <= stop_s + 1e-3))
        return list(zip(steps.tolist(), (times_s[steps] - times_s[steps[:1]]).tolist(), strict=True))
    rate = browser_of(study.player).GetPlaybackRateFps()
    return [(count % len(times_s), count / rate) for count in range(_LOOPS * len(times_s))]


def with_footer(picture: np.ndarray, study: Study, corrections: int = 0) -> Image.Image:
    """An RGB ``picture`` (height, width, 3) over a line with what holds for the whole of it."""
    image = Image.fromarray(picture)
    image.thumbnail((_WIDEST, _WIDEST))
    # H.264 takes even sizes only.
    page = Image.new("RGB", (image.width // 2 * 2, image.height // 2 * 2 + _FOOTER_PX), (20, 22, 28))
    page.paste(image)
    parts = [
        *(["In-plane motion only"] if not study.model.is_3d else []),
        *(["Motion off the cine's plane is assumed"] if study.model.evidence == "volume" else []),
        *([f"With {corrections} correction{'s' * (corrections > 1)} by hand"] if corrections else []),
        "MotionModel: for research and teaching, not a medical device",
    ]
    place = (8, page.height - _FOOTER_PX / 2)
    ImageDraw.Draw(page).text(place, "   |   ".join(parts), "white", ImageFont.load_default(13), anchor="lm")
    return page


class Film:
    """The pages keep their true times, and the size of the first."""

    def __init__(self, container: Any, rate: float) -> None:
        self._container = container
        self._stream = container.add_stream("libx264", Fraction(rate).limit_denominator(100), _H264)
        self._codec = self._stream.codec_context
        self._codec.pix_fmt, self._codec.time_base = "yuv420p", _TICK
        self._size: tuple[int, int] | None = None
        self._tick = -1

    def add(self, page: Image.Image, time_s: float) -> None:
        import av

        if self._size is None:
            self._size = self._codec.width, self._codec.height = page.size
        frame = av.VideoFrame.from_image(page.resize(self._size))
        self._tick = max(round(time_s / _TICK), self._tick + 1)
        frame.pts, frame.time_base = self._tick, _TICK
        self._container.mux(self._stream.encode(frame))

    def finish(self) -> None:
        self._container.mux(self._stream.encode())


@contextmanager
def filming(path: Path, rate: float) -> Iterator[Film]:
    """An MP4 of about ``rate`` pages a second, which slides, browsers and phones all play."""
    import av

    with atomic_file(path) as file, av.open(str(file), "w", "mp4", {"movflags": "+faststart"}) as container:
        yield (film := Film(container, rate))
        film.finish()
