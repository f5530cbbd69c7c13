"""Cines with known truth, shared by tests and benchmarks."""

from dataclasses import dataclass, replace

import numpy as np

from motionmodel.imaging import ForwardField, Series
from motionmodel.methods.cine import track
from motionmodel.modelling.fitting import model_from_fields
from motionmodel.motion import TrackedMotion
from motionmodel.motion.correction import Correction, corrected
from motionmodel.phantom import INHALE, cycle


def true_model(phantom, phases=6):
    """A 4D model from the phantom's true motion, which needs no registration."""
    grid = phantom.grid.with_spacing(6.0)
    fields = [phantom.forward_field(breath, grid) for n, breath in enumerate(cycle(phases)) if n != phases // 2]
    return model_from_fields(phantom.volume(), fields, phases // 2)


def truth(phantom, breaths, points=None):
    """True positions (frames, points, 3) of the phantom's landmarks."""
    return np.array([phantom.move(phantom.landmarks.points if points is None else points, b) for b in breaths])


def tracked_errors(phantom, model, cine, breaths):
    """The result, its trajectories, and the error (frames, landmarks) in mm."""
    result = track(cine, model, phantom.landmarks)
    paths = result.trajectories()
    return result, paths, np.linalg.norm(paths.positions - truth(phantom, breaths), axis=-1)


def spoilt(cine, stranger, first):
    """``cine`` with seven kinds of bad frame, two of each, from frame ``first`` on, and which frames those are."""
    rng = np.random.default_rng(0)

    def torn(data):
        return np.concatenate([data[:, : data.shape[1] // 3], rng.permuted(data[:, data.shape[1] // 3 :], axis=2)], 1)

    kinds = [
        np.zeros_like,
        lambda data: rng.random(data.shape, np.float32) * data.max(),
        lambda data: data[:, ::-1],
        torn,
        lambda data: data * (np.arange(data.shape[1]) < 0.4 * data.shape[1])[:, None],
        lambda data: np.where(data > np.median(data), np.nan, data),
        lambda _: stranger,
    ]
    images, bad = list(cine.images), np.zeros(len(cine), bool)
    for number, kind in enumerate(kinds):
        for frame in (first + 4 * number, first + 4 * number + 1):
            images[frame], bad[frame] = replace(images[frame], data=kind(images[frame].data)), True
    return Series(images, cine.times_s), bad


@dataclass
class CorrectionTrial:
    result: TrackedMotion
    corrections: list
    true: np.ndarray
    untouched: tuple

    def error(self, result):
        """The mean error in mm, of liver landmarks and in frames that no correction named."""
        return np.linalg.norm(result.trajectories().positions - self.true, axis=-1)[self.untouched].mean()


def correction_trial(phantom, cine, breaths):
    """A result whose model is wrong more and more away from the cine's plane, and three corrections of it.

    Each puts the worst remaining liver landmark right, in a different inhale frame.
    """
    plane, field = cine.grids[0], phantom.forward_field(INHALE, phantom.grid.with_spacing(6.0))
    away = np.tanh(np.abs((field.grid.points() - plane.origin) @ plane.normal) / 50)[..., None] ** 2
    wrong = field.vectors + away * field.vectors[..., 2:] * np.array([0.3, 0.0, -0.6])
    model = model_from_fields(phantom.volume(), [ForwardField(wrong.astype(np.float32), field.grid)])
    result, true = track(cine, model, phantom.landmarks), truth(phantom, breaths)
    others = np.array([label.startswith("liver") for label in phantom.landmarks.labels])
    frames, corrections = np.argsort([-breath.depth for breath in breaths])[:6:2], []
    for frame in frames:
        misses = np.linalg.norm(corrected(result, corrections).trajectories().positions[frame] - true[frame], axis=1)
        worst = (misses * others).argmax()
        others[worst] = False
        corrections.append(Correction(int(frame), phantom.landmarks.points[worst], true[frame, worst]))
    return CorrectionTrial(result, corrections, true, np.ix_(np.delete(np.arange(len(breaths)), frames), others))
