"""Which DICOM files make a series. Scanners often give each phase, time point or slice a series of its own."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from motionmodel.io.dicom.frames import DicomFrame, read_frames
from motionmodel.io.dicom.phases import without_settings
from motionmodel.io.dicom.repeats import without_overlap
from motionmodel.io.dicom.stacks import assemble
from motionmodel.io.lazy_series import LazySeries
from motionmodel.io.limits import MAX_IMAGES, check_limit
from motionmodel.progress import Progress

_Frames = list[DicomFrame]


class DicomFolder:
    """The image series among some DICOM files, named by their series numbers."""

    def __init__(self, path: Path, files: Sequence[Path], progress: Progress) -> None:
        self._path = path
        series: dict[tuple, _Frames] = defaultdict(list)
        seen, count = set(), 0
        for index, file in enumerate(files):
            progress("Reading headers", index / len(files))
            for frame in read_frames(file):
                # A second copy of a file adds nothing. The UID alone will not do: some anonymisers repeat it.
                key = (frame.file.patient, *frame.file.series)
                place = (frame.file.instance, frame.index, frame.position, frame.phase, str(frame.clocks))
                if (identity := (key, frame.file.uid or file, place)) not in seen:
                    seen.add(identity)
                    series[key].append(frame)
                    count += 1
            check_limit(path, count, MAX_IMAGES, "or more images")
        ordered = sorted(series.values(), key=lambda frames: frames[0].file.series_number.zfill(12))
        numbers = [frames[0].file.series_number or "0" for frames in ordered]
        totals, so_far = Counter(numbers), Counter[str]()
        self._series: dict[str, _Frames] = {}
        for number, frames in zip(numbers, ordered, strict=True):
            so_far[number] += 1
            self._series[number if totals[number] == 1 else f"{number}.{so_far[number]}"] = frames

    def named(self, wanted: str) -> LazySeries | None:
        """The series with these names or UIDs, joined by commas, if there are such. A name may be that of a set."""
        known = {frames[0].file.series[0]: [name] for name, frames in reversed(self._series.items())} | self._sets()
        names = [name for given in wanted.split(",") for name in known.get(given.strip(), [given.strip()])]
        return self._open(list(dict.fromkeys(names))) if set(names) <= self._series.keys() else None

    def members(self, name: str) -> list[str]:
        """The SeriesInstanceUIDs of one of the ``choices``."""
        return [self._series[member][0].file.series[0] for member in self._sets()[name]]

    def _open(self, names: Sequence[str]) -> LazySeries:
        return assemble(self._path, [frame for name in names for frame in self._series[name]])

    def _sets(self) -> dict[str, list[str]]:
        """Each series, or each set of series that make one acquisition, under its name."""
        alike: dict[tuple, list[str]] = defaultdict(list)
        for name, frames in self._series.items():
            if not self._is_screenshot(frames):
                alike[_likeness(frames[0])].append(name)
        sets = {}
        for names in alike.values():
            together = _is_one_acquisition([self._series[name] for name in names])
            for members in [names] if together else [[name] for name in names]:
                sets[members[0] if len(members) == 1 else f"{members[0]}-{members[-1]}"] = members
        return sets

    def choices(self) -> list[tuple[str, str, Callable[[], LazySeries]]]:
        """The name, summary and opener of each series or set."""
        choices: list[tuple[str, str, Callable[[], LazySeries]]] = []
        for name, members in self._sets().items():
            file = self._series[members[0]][0].file
            count = sum(len(self._series[member]) for member in members)
            summary = f"{file.modality or 'image'} {file.description!r}, {count} × {file.size[0]}×{file.size[1]}"
            summary += f", in {len(members)} series" if members[1:] else ""
            choices.append((name, summary, partial(self._open, members)))
        return choices

    def _is_screenshot(self, frames: _Frames) -> bool:
        """Dose reports and screen captures come with an export, and are not worth a question."""
        lone = len(frames) < 3 and frames[0].position is None and frames[0].file.modality != "US"
        return lone and any(others[0].position for others in self._series.values())


def _likeness(frame: DicomFrame) -> tuple:
    file = frame.file
    description, settings = without_settings(file.description.lower())
    description = re.sub(r"\b(in|ex|inhal\w*|exhal\w*|insp\w*|exp\w*)\b|[\W\d_]", "", description)
    orientation = frame.orientation and tuple(round(value, 2) for value in frame.orientation)
    kind = (file.modality, file.series[1:], file.shape[1:], frame.spacing, orientation, frame.phase is None)
    return file.patient, file.study, description, settings, kind


def _numbered(frame: DicomFrame) -> tuple:
    return frame.file.instance or frame.file.uid, frame.index, frame.position, str(frame.clocks[:-1])


def _is_one_acquisition(members: list[_Frames]) -> bool:
    """Distinct phases are. So are three or more series that are volumes of one box, or slices of a stack, or
    single frames. Two may be a scan and its repeat, and several cines of one plane are separate recordings."""
    if len(members) < 2:
        return False
    # A second export of a series repeats each frame's number.
    members = [without_overlap(list({_numbered(frame): frame for frame in frames}.values())) for frames in members]
    phases = [(frames[0].phase, frames[0].limb) for frames in members]
    places = [frozenset(tuple(round(x, 1) for x in frame.position or ()) for frame in frames) for frames in members]
    once_each = all(len(place) == len(frames) for place, frames in zip(places, members, strict=True))
    if phases[0][0] is not None:
        return once_each and len(set(phases)) == len(phases)
    if len(members) < 3 or members[0][0].position is None:
        return False
    if once_each and len(set(places)) == 1:
        return True
    return all(len(place) == 1 for place in places) and len(set(places)) == len(members)
