"""Pictures of the views, with a caption that says what they are, and animations of them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from motionmodel.io.atomic import atomic_file
from motionmodel.methods.table import DEFAULT
from motionmodel.scene.tracked_cine import TrackedCine

_CAPTION_PIXELS = 26
_WIDEST = 1280


def captioned(picture: np.ndarray, study: TrackedCine, frame: int) -> Image.Image:
    """An RGB ``picture`` (height, width, 3) over a line that gives the time, and calls the prediction synthetic."""
    image = Image.fromarray(picture)
    image.thumbnail((_WIDEST, _WIDEST))
    page = Image.new("RGB", (image.width, image.height + _CAPTION_PIXELS), (20, 22, 28))
    page.paste(image)
    paths = study.paths
    parts = [
        f"{paths.times_s[frame]:.1f} s",
        f"Synthetic prediction, {paths.horizon_ms:g} ms ahead" if paths.horizon_ms else "Synthetic prediction",
        *([] if study.original.method == DEFAULT else [f"Method: {study.original.method}"]),
        *(["In-plane motion only"] if not study.original.model.is_3d else []),
        *(["Motion off the cine's plane is assumed"] if study.original.model.evidence == "volume" else []),
        *([] if paths.ok[frame] else ["UNTRUSTED FRAME"]),
    ]
    place = (8, image.height + _CAPTION_PIXELS / 2)
    ImageDraw.Draw(page).text(place, "   |   ".join(parts), "white", ImageFont.load_default(14), anchor="lm")
    return page


class Film:
    """An animated GIF, which slides, browsers and mail all play without a codec."""

    def __init__(self) -> None:
        self._pages: list[Image.Image] = []
        self._times_s: list[float] = []

    def add(self, page: Image.Image, time_s: float) -> None:
        # One palette for every frame keeps greys from flickering.
        if self._pages:
            first = self._pages[0]
            self._pages.append(page.resize(first.size).quantize(palette=first, dither=Image.Dither.NONE))
        else:
            self._pages.append(page.quantize(method=Image.Quantize.MAXCOVERAGE))
        self._times_s.append(time_s)

    def write(self, path: Path) -> None:
        """The frames keep their true times, as nearly as a GIF's hundredths of a second allow."""
        steps = np.diff(np.round(100 * np.array(self._times_s))).tolist() or [100]
        durations = [10 * max(2, int(step)) for step in (*steps, steps[-1])][: len(self._pages)]
        with atomic_file(path) as file:
            first, *rest = self._pages
            first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0, optimize=False)
