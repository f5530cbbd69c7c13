"""Seeded cines of each kind, with their truth."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from motionmodel.imaging import Grid, Landmarks, Roi, Series, Volume
from motionmodel.imaging.volume import Source
from Testing.testbed import imaging
from Testing.testbed.anatomy import Image
from Testing.testbed.cache import stored
from Testing.testbed.motion import Motion, Waves, hysteresis, irregular_depths, norm
from Testing.testbed.scenes import generator, noisy, scene

OWN_MOTION = ("shift", "baseline", "drift", "lag", "still", "heartbeat")
"""The target moves on its own: with the tissue around it, or in a quarter of cases alone."""
CONTOURS = ("deform", "organ")
TROUBLE = ("turned", "band", "gamma", "inverted", "ct-to-mr")
KINDS = ("plain", *OWN_MOTION, "slide", *CONTOURS, "leave", *TROUBLE, "phantom")

TUNING, REPORTING = range(1000), range(1000, 2000)
"""Seeds. The two sets share no subject and no phantom."""
_SUBJECTS = {
    TUNING: ("abdomen-t2-1", "abdomen-t2-3", "subject18", "thorax-ct"),
    REPORTING: ("abdomen-t2-4", "abdomen-t2-5", "subject23", "abdomen-ct"),
}
_PHANTOMS = {TUNING: ("phantom-a", "phantom-b", "phantom-c"), REPORTING: ("phantom-d", "phantom-e", "phantom-f")}
_SUITABLE = {"organ": slice(2), "band": slice(3), "gamma": slice(3), "inverted": slice(3), "ct-to-mr": slice(3, 4)}

FRAMES = 48
_FURTHER_LANDMARKS = 20
_FARTHEST_MM = 80.0
_ROI_SAMPLES = 200


@dataclass(frozen=True, eq=False)
class Annotations:
    """What a user marks. ``truth`` is (frames, targets, 3): the target, the further landmarks, then the region."""

    landmarks: Landmarks
    roi: Roi
    truth: np.ndarray


@dataclass(frozen=True, eq=False)
class Case:
    """One cine.

    Attributes:
        alone: Whether the target moves over tissue that stays behind.
        on_planning, on_first_frame: For tracking with a model, and with none. The second region is flat.
        masks: (frames, rows, columns) the region's true section.
        depths: (frames,) of breath.
    """

    kind: str
    seed: int
    scene_name: str
    description: str
    alone: bool
    cine: Series
    on_planning: Annotations
    on_first_frame: Annotations
    masks: np.ndarray
    depths: np.ndarray

    def planning(self, way):
        return scene(self.scene_name).planning(way)

    def annotations(self, way):
        return self.on_first_frame if way == "none" else self.on_planning


def scene_name(kind, seed):
    """Consecutive seeds take the set's suitable scenes in turn."""
    seeds = TUNING if seed in TUNING else REPORTING
    if kind not in KINDS or seed not in seeds:
        raise ValueError(f"There is no case {kind!r} {seed}. Seeds are under {REPORTING.stop}; kinds are {KINDS}.")
    names = _PHANTOMS[seeds] if kind == "phantom" else _SUBJECTS[seeds][_SUITABLE.get(kind, slice(None))]
    return names[(seed - seeds.start) % len(names)]


def _own_shifts(kind, rng, times, depths, carried, along, normal):
    """What the target adds (frames, 3) to ``carried``, the displacement that breathing gives it."""
    ramp = times / times[-1]
    match kind:
        case "shift":
            return np.outer(ramp > rng.uniform(0.35, 0.6), rng.uniform(4, 9) * along)
        case "baseline":
            return np.tile(rng.uniform(4, 10) * along, (len(times), 1))
        case "drift":
            return np.outer(ramp, rng.uniform(4, 9) * along)
        case "lag":
            earlier = times - rng.uniform(0.25, 0.6)
            return np.transpose([np.interp(earlier, times, axis) for axis in carried.T]) - carried
        case "still":
            return -carried
        case "heartbeat":
            return np.outer(np.sin(2 * np.pi * rng.uniform(1.0, 1.4) * times), rng.uniform(1.5, 3.5) * along)
        case "slide":
            return np.outer(depths, rng.uniform(7, 14) * along)
        case "leave":
            return np.outer(np.clip((ramp - 0.3) / 0.4, 0, 1), normal)
    return np.zeros_like(carried)


def _motion(kind, rng, place, target, times, depths, plane):
    normal = np.eye(3)[0 if plane == "sagittal" else 1]
    angle = rng.uniform(0, 2 * np.pi)
    along = np.cos(angle) * np.array([0, 0, 1]) + np.sin(angle) * np.cross(normal, (0, 0, 1))
    across, nothing = np.cross(normal, along), np.zeros((len(times), 3))
    wander = np.sin(2 * np.pi * times / rng.uniform(5, 9, (2, 1)) + rng.uniform(0, 2 * np.pi, (2, 1)))
    # No day's breathing is that of planning: its pattern differs by some 5%, and wanders a little.
    today = (Waves.draw(rng, 160), Waves.draw(rng, 110 if kind == "organ" else 160))
    sizes = place.breathing.excursion_mm * np.array([0.05, 0.2 if kind == "organ" else 0.02])
    weights = np.transpose([depths, hysteresis(np.gradient(depths, times)), sizes[0] * depths, sizes[1] * wander[0]])
    alone = kind in ("slide", "phantom") or (kind in (*OWN_MOTION, "leave") and rng.random() < 0.25)
    motion = Motion(
        place.breathing, today, weights, centres=nothing, shifts=nothing, strains=np.zeros((len(times), 3, 3)),
        bends=nothing, ripple=along * 2 * np.pi / (2 * target.size_mm), core_mm=0.9 * target.size_mm + 4, fade_mm=25.0,
        alone=alone, turn=np.eye(4),
    )  # fmt: skip
    carried = motion.to_room(target.centre[None], of_target=True)[:, 0] - target.centre
    out_of_slice = rng.choice([-1, 1]) * (0.6 * target.size_mm + 7) * normal
    shifts = _own_shifts(kind, rng, times, depths, carried, along, out_of_slice) + np.outer(depths, place.travel_mm)
    fade_mm = max(25.0, 2.2 * norm(shifts).max())
    motion = replace(motion, centres=target.centre + carried + shifts, shifts=shifts, fade_mm=fade_mm)
    if kind == "deform":
        stretch = rng.uniform(0.14, 0.22) * (np.outer(along, along) - np.outer(across, across))
        bends = np.outer(wander[1], 0.06 * target.size_mm * across)
        motion = replace(motion, strains=np.multiply.outer(depths, stretch), bends=bends, fade_mm=40.0)
    if kind == "turned":
        axis, turn = normal + rng.normal(0, 0.4, 3), np.eye(4)
        radians = np.radians(rng.choice([-1, 1]) * rng.uniform(2, 5))
        turn[:3, :3] = Rotation.from_rotvec(radians * axis / norm(axis)).as_matrix()
        turn[:3, 3] = place.breathing.centre - turn[:3, :3] @ place.breathing.centre + rng.uniform(-2, 2, 3)
        motion = replace(motion, turn=turn)
    return motion


def _acquired(kind, rng, place, frames, grid, beside):
    """The frames as a scanner would give them, and their modality."""
    modality, noise = place.anatomy.modality, place.noise
    top = np.percentile(frames, 99)
    if kind == "ct-to-mr":
        modality, noise = "MR", imaging.MR_LIKE_NOISE
    elif kind == "gamma":
        frames = top * (frames / top) ** rng.choice([0.55, 1.5])
    elif kind == "inverted":  # Air gives no signal in any sequence.
        frames = np.clip(frames / (0.08 * top), 0, 1) * top * np.exp(-1.5 * frames / top)
    elif kind == "band":
        frames = frames * imaging.saturation_band(rng, grid, beside)
    if modality == "MR":
        frames = frames * imaging.coil_shading(rng, grid)
    return noisy(rng, np.float32(frames), noise * rng.uniform(0.7, 1.4), modality), modality


def _further_landmarks(rng, place, grid):
    """Points in a subject's organs or a phantom's still body, spread from the plane to as far as the scene allows."""
    subject, margin = place.anatomy, np.array([8, 8, 25])
    points = rng.uniform(place.box.origin + margin, place.box.end - margin, (6000, 3))
    in_organ = subject.organ.at(points) > 0.5
    points = points[in_organ | ((subject.cavity.at(points) > 0.95) & (norm(points - place.breathing.centre) < 110))]
    distances = np.abs((points - grid.origin) @ grid.direction[:, 2])
    wanted = min(_FARTHEST_MM, distances.max()) * np.linspace(0, 1, _FURTHER_LANDMARKS) ** 1.7
    return points[np.abs(distances - wanted[:, None]).argmin(axis=1)]


def _centroids(rng, motion, points):
    """(frames, 3) of the region that ``points`` fill at exhale, allowing for where it swells."""
    some = rng.choice(points, min(len(points), _ROI_SAMPLES), replace=False)
    places = motion.to_room(some + points.mean(axis=0) - some.mean(axis=0), of_target=True)
    slopes = [
        motion.to_exhale(places + step, of_target=True) - motion.to_exhale(places - step, of_target=True)
        for step in np.eye(3) / 2
    ]
    volumes = 1 / np.linalg.det(np.stack(slopes, axis=-1))
    return np.einsum("fn,fnc->fc", volumes / volumes.sum(axis=1, keepdims=True), places)


def _annotations(kind, rng, place, target, motion, grid, masks):
    """Those on the planning exhale, and those on the first frame."""
    further = _further_landmarks(rng, place, grid)
    labels = ("target", *(f"point{number:02}" for number in range(len(further))))
    paths = motion.to_room(further, of_target=False)

    if kind == "organ":
        box = place.box
        inside = place.anatomy.organ.at(box.points()) > 0.5
    else:
        box = Image.box(target.centre - 0.7 * target.size_mm - 2, target.centre + 0.7 * target.size_mm + 3, 1.0)
        inside = target.depth(box.points()) > 0
    solid = Volume(inside.astype(np.uint8), Grid.build(inside.shape[::-1], box.spacing, box.origin))
    centre = motion.to_room(target.centre[None], of_target=True)
    truth = np.concatenate([centre, paths, _centroids(rng, motion, np.float64(box.points()[inside]))[:, None]], axis=1)
    planned = Annotations(Landmarks(labels, np.vstack([target.centre, further])), Roi("region", solid), truth)

    pixels, normal = imaging.pixel_centres(grid), grid.direction[:, 2]
    clicked = centre[0, 0] - ((centre[0, 0] - grid.origin) @ normal) * normal
    drawn = np.array([[clicked, pixels[masks[0]].mean(axis=0)]])
    own = motion.to_room(motion.to_exhale(drawn, slice(1), of_target=True)[0], of_target=True)
    if kind in CONTOURS:
        own[:, 1] = [pixels[mask].mean(axis=0) if mask.any() else own[n, 1] for n, mask in enumerate(masks)]
    truth = np.concatenate([own[:, :1], paths, own[:, 1:]], axis=1)
    flat = Roi("region", Volume(masks[:1].astype(np.uint8), grid))
    return planned, Annotations(Landmarks(labels, truth[0, :-1]), flat, truth)


def _draw(kind, seed):
    rng, place = generator(kind, seed), scene(scene_name(kind, seed))
    # A lesion's change of shape must span some pixels, so the smallest is left out.
    target = place.lesions[rng.integers(2 if kind == "deform" else len(place.lesions))]
    if kind == "organ":  # The plane must cut through the organ, not graze it.
        target = min(place.lesions, key=lambda lesion: norm(lesion.centre - place.breathing.centre))
    plane = str(rng.choice(["sagittal", "coronal"]))
    times = np.arange(FRAMES) / rng.uniform(4, 5)
    depths = irregular_depths(rng, times)
    if kind == "phantom":
        depths = (depths - depths.min()) / np.ptp(depths)
    motion = _motion(kind, rng, place, target, times, depths, plane)

    path = motion.to_room(target.centre[None], of_target=True)[:, 0]
    through = path[0] if kind == "leave" else (path[0] + path.mean(axis=0)) / 2
    grid = imaging.slice_grid(place.box, plane, through, rng.uniform(1.2, 2.0), rng.uniform(5, 8))
    frames, masks = imaging.render(
        place, target, motion, grid, mr_like=kind == "ct-to-mr", outline_organ=kind == "organ"
    )
    frames, modality = _acquired(kind, rng, place, frames, grid, path.mean(axis=0))
    cine = Series([Volume(frame[None], grid, Source(f"{kind} {seed}", modality)) for frame in frames], times)
    description = (
        f"{place.name}, {plane}, {grid.spacing[0]:.1f} mm pixels, {target.size_mm:.0f} mm {target.shape}, "
        f"contrast {target.contrast:+.2f}{', alone' if motion.alone else ''}"
    )
    annotations = _annotations(kind, rng, place, target, motion, grid, masks)
    return Case(kind, seed, place.name, description, motion.alone, cine, *annotations, masks, depths)


def case(kind, seed):
    """One of ``KINDS``, with a seed from ``TUNING`` or ``REPORTING``."""
    return stored(f"{kind}-{seed}", lambda: _draw(kind, seed))
