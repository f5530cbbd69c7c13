"""What a CT scanner writes outside its circle changes nothing."""

from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from motionmodel.imaging import Grid, Series, Volume, apply_affine
from motionmodel.imaging.body import depth_below_skin
from motionmodel.imaging.padding import padded_region, without_padding
from motionmodel.methods.cine import track
from motionmodel.modelling.fitting import fit
from motionmodel.phantom import EXHALE, INHALE, Phantom
from motionmodel.registration import register, register_rigid

PATIENT = Phantom(1, "ct", spacing_mm=4.0, amplitude_mm=18)


@cache
def scan(breath=EXHALE, columns=84, shift=(0, 0, 0)):
    grid = Grid.centred((columns, columns, 48), 5.0, PATIENT.grid.centre)
    volume = PATIENT.with_setup(shift, (0, 0, 0)).volume(breath, grid)
    return Volume(np.rint(volume.data).astype(np.int16), grid, volume.source)


def outside(grid):
    return np.linalg.norm((grid.points() - grid.centre)[..., :2], axis=-1) > grid.extent[0] / 2


def padded(volume, value=-3024):
    return Volume(np.where(outside(volume.grid), np.int16(value), volume.data), volume.grid, volume.source)


@pytest.mark.parametrize("value", [-32768, -3024, -2000, -1500, 0, 3071])
def test_padding_of_any_value_becomes_air_and_tissue_is_kept(value):
    found, beyond = without_padding(padded(scan(), value)).data, outside(scan().grid)
    assert np.abs(found[beyond] + 1000).max() < 60
    assert np.abs(found - scan().data)[~beyond].max() < 60


def test_the_rim_that_resampling_blends_with_padding_goes_too():
    turned = Rotation.from_euler("z", 20, degrees=True).as_matrix()
    blended = padded(scan()).resampled(Grid.centred((70, 70, 30), 6.0, scan().grid.centre, turned))
    assert without_padding(blended).data.min() > -1060


def test_an_even_background_is_not_padding():
    grid = Grid.centred((40, 40, 20), 4.0, (0, 0, 0))
    ball = np.linalg.norm(grid.points(), axis=-1) < 30
    for around, within in ((-1000, 40), (0, 500), (0, -800)):
        assert padded_region(Volume(np.where(ball, within, around), grid)) is None


def test_a_model_of_one_padded_volume_tracks_as_the_plain_one_does():
    cine = Series([PATIENT.image(PATIENT.plane("sagittal"), INHALE)])
    plain, ours = (
        track(cine, fit(volume), PATIENT.landmarks).trajectories().positions for volume in (scan(), padded(scan()))
    )
    assert np.linalg.norm(ours - plain, axis=-1).mean() < 0.3


def test_a_circle_that_cuts_the_patient_is_not_skin():
    narrow = padded(scan(columns=48))
    near_circle = narrow.grid.centre + np.array([-105, 0, -60])
    assert depth_below_skin(narrow).sample(near_circle) > 25


def test_registration_ignores_a_circle_that_cuts_the_patient():
    field = register(padded(scan(columns=52)), padded(scan(INHALE, 52)))
    points = PATIENT.landmarks.points[np.char.startswith(PATIENT.landmarks.labels, "liver")]
    assert np.linalg.norm(field.map(points) - PATIENT.move(points, INHALE), axis=1).mean() < 1.5


@pytest.mark.parametrize("columns", [84, 52])
def test_the_set_up_follows_the_patient_and_not_the_circle(columns):
    shift, centre = (5, -4, 3), PATIENT.grid.centre
    matrix, _ = register_rigid(padded(scan(columns=columns)), padded(scan(EXHALE, columns, shift)))
    assert np.linalg.norm(apply_affine(matrix, centre) - centre - shift) < 1
