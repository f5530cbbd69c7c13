import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from motionmodel.device import choose_device
from motionmodel.errors import InputError
from motionmodel.imaging import ForwardField, Grid, Volume
from motionmodel.io.images import read_series
from motionmodel.phantom import EXHALE, INHALE, Breath, Phantom
from motionmodel.registration import register, register_phases
from Testing.benchmarks.bench_register import liver_cases, scores
from Testing.testbed import real


@pytest.fixture(scope="module")
def phantom():
    return Phantom(0, "mri", amplitude_mm=30)


@pytest.fixture(scope="module")
def slices(phantom):
    plane = phantom.plane("sagittal")
    return phantom.image(plane, EXHALE, seed=1), phantom.image(plane, INHALE, seed=2)


def landmark_errors(phantom, field, breath=INHALE):
    """Mean error in mm in the organs, and in the body wall."""
    points = phantom.landmarks.points
    errors = np.linalg.norm(field.map(points) - phantom.move(points, breath), axis=1)
    wall = np.char.startswith(phantom.landmarks.labels, "wall")
    return errors[~wall].mean(), errors[wall].mean()


@pytest.mark.parametrize(("modality", "amplitude_mm"), [("mri", 30), ("ct", 40)])
def test_organs_slide_through_a_deep_breath_and_the_wall_stays_behind(modality, amplitude_mm):
    phantom = Phantom(0, modality, amplitude_mm=amplitude_mm)
    organs, wall = landmark_errors(phantom, register(phantom.volume(EXHALE), phantom.volume(INHALE)))
    assert organs < 1.0
    assert wall < 2.5


def test_grids_may_be_oblique_left_handed_anisotropic_and_unlike(phantom):
    turned = Rotation.from_euler("xyz", (15, -10, 25), degrees=True).as_matrix() * (1, -1, 1)
    first = Grid.centred((100, 90, 64), (4, 4, 6), phantom.grid.centre, turned)
    second = Grid.centred((100, 76, 76), (4, 5, 5), phantom.grid.centre, np.eye(3)[:, [2, 0, 1]])
    field = register(phantom.volume(EXHALE, first), phantom.volume(INHALE, second))
    assert landmark_errors(phantom, field)[0] < 1.5


def test_a_slice_moves_only_in_its_plane(phantom, slices):
    field, plane = register(*slices), slices[0].grid
    liver = plane.points()[phantom.mask("liver", EXHALE, plane).data > 0]
    assert np.abs(field.vectors @ plane.normal).max() < 1e-4
    assert np.linalg.norm((field.map(liver) - phantom.move(liver, INHALE))[:, 1:], axis=1).mean() < 1.5


def test_identical_images_give_zero(phantom, slices):
    for image in (slices[0], phantom.volume(EXHALE, phantom.grid.with_spacing(8))):
        assert np.abs(register(image, image).vectors).max() < 0.01


def test_a_second_run_gives_the_same_field_and_leaves_the_images_alone(slices):
    before = [image.data.copy() for image in slices]
    np.testing.assert_array_equal(register(*slices).vectors, register(*slices).vectors)
    np.testing.assert_array_equal([image.data for image in slices], before)


def test_scale_shading_and_missing_voxels_do_not_matter(slices):
    exhale, inhale = slices
    data = inhale.data * np.linspace(700, 1300, inhale.grid.size[0]) - 1000
    data[0, :3, :3] = np.nan
    change = register(exhale, Volume(data, inhale.grid)).vectors - register(exhale, inhale).vectors
    assert np.median(np.linalg.norm(change, axis=-1)) < 0.3


def test_a_start_reaches_an_image_that_lies_far_away(slices):
    exhale, inhale = slices
    shift = np.float32([0, 500, -700])
    far = Volume(
        inhale.data,
        Grid.build(inhale.grid.size, inhale.grid.spacing, inhale.grid.origin + shift, inhale.grid.direction),
    )
    with pytest.raises(InputError, match="do not overlap"):
        register(exhale, far)
    field = register(exhale, far, start=ForwardField(np.broadcast_to(shift, (*exhale.grid.shape, 3)), exhale.grid))
    assert np.median(np.abs(field.vectors - shift - register(exhale, inhale).vectors)) < 0.05


def test_phases_share_a_grid_and_come_back_to_rest(phantom):
    grid, breaths = phantom.grid.with_spacing(5), [Breath(0.5, 1.0), INHALE, Breath(0.05)]
    reported = []
    fields = register_phases(
        phantom.volume(EXHALE, grid),
        [phantom.volume(breath, grid) for breath in breaths],
        progress=lambda _, done: reported.append(done),
    )
    for field, breath in zip(fields, breaths, strict=True):
        assert field.grid.matches(fields[0].grid)
        assert landmark_errors(phantom, field, breath)[0] < 1.5
    assert reported == sorted(reported)
    assert reported[-1] == 1


@pytest.mark.parametrize("size", [(2, 2, 1), (3, 2, 2), (40, 1, 30), (40, 30, 2)])
def test_tiny_and_thin_images_give_a_finite_field(size):
    grid = Grid.build(size, 2.0)
    first, second = (Volume(data, grid) for data in np.random.default_rng(0).random((2, *grid.shape)))
    assert np.isfinite(register(first, second).vectors).all()


def test_images_that_cannot_be_registered_are_refused(phantom, slices):
    for reference, other, cause in [
        (slices[0], Volume(np.zeros_like(slices[0].data), slices[0].grid), "is blank"),
        (phantom.reference, slices[0], "a volume and a single slice"),
        (slices[0], phantom.image(phantom.plane("coronal")), "different planes"),
    ]:
        with pytest.raises(InputError, match=cause):
            register(reference, other)


def test_real_liver_landmarks_are_found(data):
    liver, outside, _ = scores(register, liver_cases())
    assert liver <= 1.51
    assert outside <= 1.9


@pytest.mark.usefixtures("data")
def test_experts_lung_landmarks_are_found_in_coarse_ct():
    phases, _, points = real.lung_phases()
    moved = register(phases[real.INHALE], phases[real.EXHALE]).map(points[real.INHALE])
    assert np.linalg.norm(moved - points[real.EXHALE], axis=1).mean() <= 1.45


def test_tissue_that_leaves_a_real_crop_keeps_its_motion(data):
    image = read_series(data / "lung-tumour-4dct/phases.seq.nrrd").images[0]
    grid = image.grid.cropped((15, 15, 0), (90, 90, 90))
    field = register(Volume(image.data[:90, 15:105, 15:105], grid), Volume(image.data[15:105, 15:105, 15:105], grid))
    assert np.percentile(np.linalg.norm(field.vectors - (0, 0, -15), axis=-1), 95) < 1


@pytest.mark.skipif(choose_device() == torch.device("cpu"), reason="no usable GPU")
def test_the_gpu_agrees_with_the_cpu(phantom):
    pair = phantom.volume(EXHALE), phantom.volume(INHALE)
    points = phantom.landmarks.points
    assert np.linalg.norm(register(*pair).at(points) - register(*pair, device="cpu").at(points), axis=1).mean() < 0.2
