"""A live feed, kept as a cine and the motion that was found in it."""

import logging
from dataclasses import replace
from typing import IO

import numpy as np

from motionmodel.imaging import Grid, Series, Source, Volume
from motionmodel.io.limits import MAX_IMAGES, MAX_PIXEL_BYTES
from motionmodel.motion import MotionState, StateTable


class Recording:
    """The frames that were tracked. Their pixels wait in ``spool``, an empty file, and their states in memory."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool, self._is_full = spool, False
        self._grids: list[Grid] = []
        self._frames: list[tuple[int, Grid, np.dtype]] = []
        self._states: list[StateTable] = []
        self._stamps_s: list[float] = []

    def __len__(self) -> int:
        return len(self._frames)

    def add(self, image: Volume, stamp_s: float, states: list[MotionState]) -> None:
        """Whatever befalls the recording, the feed must go on."""
        if self._is_full or (self._stamps_s and stamp_s <= self._stamps_s[-1]):
            return
        start = self._spool.tell()
        try:
            if len(self) == MAX_IMAGES or start + image.data.nbytes > MAX_PIXEL_BYTES:
                raise OSError("it is as long as a cine can be")
            self._spool.write(image.data.tobytes())
            self._spool.flush()
        except OSError as error:
            logging.getLogger(__name__).warning("The recording ends here: %s.", error)
            self._is_full = True
            return
        if (grid := next((grid for grid in reversed(self._grids) if grid.matches(image.grid)), None)) is None:
            self._grids.append(grid := image.grid)
        self._stamps_s.append(stamp_s)
        row = StateTable.empty(1, [state.horizon_ms for state in states], states[0])
        row.put(0, [replace(state, time_s=round(stamp_s - self._stamps_s[0], 6)) for state in states])
        self._frames.append((start, grid, image.data.dtype))
        self._states.append(row)

    def cine(self, source: Source) -> Series:
        stored = np.memmap(self._spool, np.uint8, "r")
        images = [
            Volume(np.ndarray(grid.shape, dtype, stored, start), grid, source) for start, grid, dtype in self._frames
        ]
        return Series(images, np.array([row.times_s[0] for row in self._states]))

    def states(self) -> StateTable:
        horizons_ms = self._states[0].horizons_ms.tolist()
        table = StateTable.empty(len(self), horizons_ms, self._states[0].get(0, 0))
        for frame, row in enumerate(self._states):
            table.put(frame, [row.get(0, horizon) for horizon in range(len(horizons_ms))])
        return table
