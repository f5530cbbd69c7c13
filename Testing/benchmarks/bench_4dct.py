"""A left-out inhale from one slice, on real 4D-CT

The model is fitted without the inhale phase and its neighbours. ConvexAdam's 3D registration stands for the truth,
over the voxels that it moves more than 5 mm. Its own error, about 2 mm on liver MRI, counts against the
radius, so the share within that is also given against our own registration.
"""

import numpy as np

from motionmodel.imaging import Grid, Landmarks, Series
from motionmodel.imaging.body import body_mask
from motionmodel.io.images import read_series
from motionmodel.methods.cine import track
from motionmodel.modelling.fitting import fit
from motionmodel.registration import register
from Testing.benchmarks.peers import convex_adam
from Testing.benchmarks.rows import Row
from Testing.real_data import DATA

PLANE_AXES = {"sagittal": (1, 2, 0), "coronal": (0, 2, 1)}


def slice_through(volume, point, plane):
    order = list(PLANE_AXES[plane])
    box = Grid.around(
        volume.grid.corners, np.abs(volume.grid.direction @ volume.grid.spacing)[order], np.eye(3)[:, order]
    )
    return volume.resampled(box.cropped((0, 0, round(box.to_index(point)[2])), (*box.size[:2], 1)))


def run():
    for name in ("thorax-4dct", "lung-tumour-4dct/phases.seq.nrrd"):
        phases = read_series(DATA / name)
        whole = fit([phases])
        inhale, count = int(whole.prior.depth(whole.phases).argmax()), len(phases)
        model = fit([Series([phases.images[(inhale + n) % count] for n in range(2, count - 1)])])
        true = convex_adam(model.reference, phases.images[inhale])
        points = model.reference.grid.with_spacing(5.0).points().reshape(-1, 3)
        points = points[
            (np.linalg.norm(true.at(points), axis=1) > 5) & (body_mask(model.reference).sample(points) > 0.5)
        ]
        unmoved = np.linalg.norm(true.at(points), axis=1).mean()
        # The plane crosses the part that moves most, as a physicist would choose it.
        middle = np.median(points[np.linalg.norm(true.at(points), axis=1) > unmoved], axis=0)
        cines = {plane: Series([slice_through(phases.images[inhale], middle, plane)]) for plane in PLANE_AXES}
        for plane, cine in cines.items():
            result = track(cine, model)
            error = np.linalg.norm(model.field(result.state(0)).unmap(points) - true.map(points), axis=1).mean()
            title = f"`{name.split('/')[0]}`, {plane}: {error:.2f} mm against {unmoved:.2f} mm unmoved"
            yield Row(
                f"{title} (exhale found at {phases.phases_percent[whole.reference_phase]:g}%)",
                error / unmoved,
                at_most=0.5,
            )
        some = points[:: 1 + len(points) // 400]
        marks = Landmarks(tuple(map(str, range(len(some)))), some)
        judges = {"ConvexAdam": true, "`register`": register(model.reference, phases.images[inhale])}
        for kind, patient in (("4D model", model), ("exhale alone", fit([Series([model.reference])]))):
            paths = [track(cine, patient, marks).trajectories() for cine in cines.values()]
            for judge, field in judges.items():
                errors = np.array([np.linalg.norm(path.positions[0] - field.map(some), axis=1) for path in paths])
                covered = np.mean(errors <= [path.radii95_mm[0] for path in paths])
                title = f"`{name.split('/')[0]}`, {kind}, against {judge} ({errors.mean():.2f} mm)"
                yield Row(f"{title}: within `radius95_mm`", 100 * covered, "%")
