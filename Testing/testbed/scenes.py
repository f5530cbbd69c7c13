"""What exists at planning: a subject with painted lesions, or a commissioning phantom. Many cines share each."""

import zlib
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import ndimage

from motionmodel.imaging import Grid, Series, Volume
from motionmodel.imaging.volume import Source
from Testing.testbed.anatomy import Anatomy, Image, anatomy
from Testing.testbed.motion import Breathing, Waves, hysteresis, norm

WAYS = ("none", "volume", "pair", "4d")
PHASES = 6
INSERT_MM = 36.0
_PERIOD_S = 4.0
_PHANTOMS = {
    # The modality, the target's shape and size in mm, and its travel in mm along L, P and S.
    "phantom-a": ("CT", "sphere", 14, (2, -3, -24)),
    "phantom-b": ("MR", "cube", 20, (-3, 2, -15)),
    "phantom-c": ("MR", "sphere", 28, (3, 4, -20)),
    "phantom-d": ("MR", "sphere", 10, (2, 2, -24.5)),
    "phantom-e": ("CT", "cube", 16, (-2, -4, -18)),
    "phantom-f": ("CT", "sphere", 30, (4, -3, -22)),
}


def generator(*names):
    return np.random.default_rng(zlib.crc32(repr(names).encode()))


@dataclass(frozen=True, eq=False)
class Lesion:
    """``shape`` is round, lobed, sphere or cube. ``contrast`` is its signed difference from the organ, as a share."""

    centre: np.ndarray
    size_mm: float
    shape: str
    value: float
    contrast: float = 1.0
    lobes: Waves | None = None

    def depth(self, points):
        """About how far inside it points are, in mm."""
        away = points - self.centre
        distance = np.abs(away).max(axis=-1) if self.shape == "cube" else norm(away)
        if self.lobes is None:
            return self.size_mm / 2 - distance
        bulge = np.tanh(self.lobes.at(away / np.maximum(distance, 1e-3)[..., None])[..., 0])
        return self.size_mm / 2 * (1 + 0.22 * bulge) - distance

    def paint(self, values, points, edge_mm, value=None):
        """Paint it into ``values``, which were sampled at ``points`` of the exhale."""
        near = norm(points - np.float32(self.centre)) < self.size_mm + edge_mm
        share = np.clip(0.5 + self.depth(points[near]) / edge_mm, 0, 1)
        values[near] += share * ((self.value if value is None else value) - values[near])


@dataclass(frozen=True, eq=False)
class Scene:
    """Attributes:
    box: The grid of the planning images.
    noise: The standard deviation of an ordinary cine's noise.
    travel_mm: How far a phantom's target slides in a breath; zero in a subject.
    """

    name: str
    anatomy: Anatomy
    breathing: Breathing
    lesions: tuple[Lesion, ...]
    box: Image
    noise: float
    travel_mm: np.ndarray

    @cached_property
    def _phases(self):
        points, image, rng = self.box.points(), self.anatomy.image, generator(self.name, "planning")
        breath, loop = self.breathing.patterns(points)
        grid = Grid.build(self.box.data.shape[::-1], self.box.spacing, self.box.origin)
        image = image.blurred(0.4 * np.sqrt(np.maximum(self.box.spacing**2 - image.spacing**2, 0)))
        volumes = []
        for angle in np.pi * np.arange(PHASES) / PHASES:
            depth, rate = np.sin(angle) ** 2, np.pi / _PERIOD_S * np.sin(2 * angle)
            sources = points - np.float32(depth) * breath - np.float32(hysteresis(rate)) * loop
            values = image.at(sources)
            for lesion in self.lesions:
                lesion.paint(values, sources - np.float32(depth * self.travel_mm), self.box.spacing[0])
            values = noisy(rng, values, self.noise / 2, self.anatomy.modality)
            volumes.append(Volume(values, grid, Source(self.name, self.anatomy.modality)))
        return volumes

    def planning(self, way):
        """The series to fit in one of ``WAYS``. The first image is the exhale, on which annotations lie."""
        if way == "none":
            return []
        if way == "4d":
            return [Series(self._phases, phases_percent=100 * np.arange(PHASES) / PHASES)]
        return [Series([self._phases[phase]]) for phase in {"volume": [0], "pair": [0, PHASES // 2]}[way]]


def noisy(rng, values, deviation, modality):
    """Rician noise for MR, and Gaussian for CT."""
    real, imaginary = np.float32(deviation) * rng.standard_normal((2, *values.shape), np.float32)
    return np.hypot(values + real, imaginary) if modality == "MR" else values + real


def _lesions(rng, subject, unit, may_be_dark):
    """A small, a middling and a large lesion, well apart; one is clear, one moderate and one faint."""
    organ = subject.organ
    room = ndimage.distance_transform_edt(np.pad(organ.data > 0.5, 1), organ.spacing[0])[1:-1, 1:-1, 1:-1]
    points, room = organ.points()[room > 0], room[room > 0]
    clear_of_ends = np.minimum(points - subject.image.origin - (0, 0, 25), subject.image.end - points).min(axis=1)
    room = np.minimum(room, clear_of_ends - 10)
    sizes = (rng.uniform(22, 30), rng.uniform(13, 20), rng.uniform(8, 12))
    lesions = []
    for size, strength in zip(sizes, rng.permutation([0.85, 0.55, 0.3]), strict=True):
        spare = np.min([room - size / 2, *(norm(points - o.centre) - o.size_mm / 2 - size - 20 for o in lesions)], 0)
        centre = points[rng.choice(np.flatnonzero(spare >= min(6, spare.max())))] + rng.uniform(-1, 1, 3)
        contrast = strength * (-1 if may_be_dark and rng.random() < 0.4 else 1)
        tissue = float(np.median(subject.image.at(points[norm(points - centre) < size / 2 + 6])))
        lobes = Waves.draw(rng, 1.3) if rng.random() < 0.5 else None
        lesions.append(Lesion(centre, size, "lobed" if lobes else "round", tissue + contrast * unit, contrast, lobes))
    return tuple(lesions)


def _subject(name):
    rng, subject = generator(name), anatomy(name)
    organ = subject.organ.points()[subject.organ.data > 0.5]
    tissue, centre, is_lung = float(np.median(subject.image.at(organ))), organ.mean(axis=0), name == "thorax-ct"
    unit, noise = (tissue, 0.06 * tissue) if subject.modality == "MR" else (1000, 22) if is_lung else (150, 9)
    waves = (Waves.draw(rng, 160), Waves.draw(rng, 200))
    excursion, fading = (rng.uniform(9, 11), 80) if is_lung else (rng.uniform(11, 16), 300)
    breathing = Breathing(subject.cavity, centre, excursion, fading, waves)
    low = np.maximum(subject.image.origin, centre - (105, 135, 120))
    high = np.maximum(centre + np.array([100, 135, 120]), organ.max(axis=0) + 8)
    box = Image.box(low, np.minimum(subject.image.end, high), 2.5)
    return Scene(name, subject, breathing, _lesions(rng, subject, unit, not is_lung), box, noise, np.zeros(3))


def _phantom(name):
    """An elliptical body with a rod for a spine, and a uniform cylindrical insert along which the target slides."""
    modality, shape, size, travel = _PHANTOMS[name]
    rng = generator(name)
    air, body, insert, rod, target, noise = (
        (-1000, 20, -720, 700, 40, 15) if modality == "CT" else (0, 300, 120, 30, 520, 14)
    )
    fine, axis = Image.box((-102, -81, -81), (102, 81, 81), 1.5), np.array([-25.0, -6.0, 0.0])
    points = fine.points()
    inside = np.minimum(68 * (1 - norm(points[..., :2] / np.float32([90, 68]))), 70 - np.abs(points[..., 2]))
    values = np.full(inside.shape, air, np.float32)
    for value, depth in (
        (body, inside),
        (insert, np.minimum(inside, INSERT_MM - norm(points[..., :2] - axis[:2]))),
        (rod, np.minimum(inside, 10 - norm(points[..., :2] - np.float32([10, 48])))),
    ):
        values += np.clip(0.5 + depth / 1.5, 0, 1) * (value - values)
    still = fine.holding((inside > 4) & (norm(points[..., :2] - axis[:2]) > INSERT_MM + 4))
    breathing = Breathing(fine, axis, 0.0, 1.0, (Waves.draw(rng, 1), Waves.draw(rng, 1)))
    lesion = Lesion(axis - np.array(travel) / 2 + rng.uniform(-1, 1, 3), size, shape, target)
    subject, box = Anatomy(fine.holding(values), modality, still, fine), Image.box((-98, -76, -78), (98, 76, 78), 2.0)
    return Scene(name, subject, breathing, (lesion,), box, noise, np.array(travel, float))


@cache
def scene(name):
    return _phantom(name) if name in _PHANTOMS else _subject(name)
