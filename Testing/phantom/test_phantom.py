import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Volume
from motionmodel.io.images import read_volume
from motionmodel.phantom import EXHALE, INHALE, Breath, Phantom, Tissue, animate, breathing
from motionmodel.phantom.breaths import DEPTH_LIMITS

POINTS = np.random.default_rng(0).uniform(-190, 190, (4000, 3))
breaths = st.builds(Breath, st.floats(*DEPTH_LIMITS), st.floats(-1.4, 1.4), st.floats(-20, 20), st.floats(-1, 1))


@pytest.fixture(scope="module")
def phantom():
    return Phantom(0)


def shift(patient, points, breath=INHALE):
    return patient.move(points, breath) - points


def named(patient, kind):
    return patient.landmarks.points[np.char.startswith(patient.landmarks.labels, kind)]


@given(breaths)
def test_the_truth_is_exact_both_ways(phantom, breath):
    today = phantom.with_setup((4, -10, 3), (2, 0, -3))
    assert np.abs(today.unmove(today.move(POINTS, breath), breath) - POINTS).max() < 1e-4
    imaged = POINTS.astype(np.float32)
    assert np.abs(today.move(today.unmove(imaged, breath), breath) - imaged).max() < 0.01


def test_nothing_moves_at_exhale(phantom):
    assert np.abs(shift(phantom, POINTS, EXHALE)).max() < 1e-9


def test_organs_slide_along_a_nearly_still_wall(phantom):
    liver = shift(phantom, named(phantom, "liver"))
    assert np.all((liver[:, 2] < -6) & (liver[:, 2] > -22))
    assert liver[:, 1].mean() < -1
    assert np.linalg.norm(shift(phantom, named(phantom, "wall")), axis=1).max() < 3.5
    wall = float(phantom.motion.cavity.radius(np.pi, -50.0))
    inside, outside = shift(phantom, np.array([(0.1 - wall, 0, -50), (-0.1 - wall, 0, -50)]))[:, 2]
    assert inside < -10
    assert outside == 0


def test_the_amplitude_is_the_descent_of_the_dome():
    dome = np.array([-52.0, -12, 0])
    assert shift(Phantom(0, amplitude_mm=20), dome)[2] == pytest.approx(-20, abs=1.5)


def test_the_tumour_takes_another_way_out_than_in(phantom):
    way_in, way_out = (phantom.move(phantom.tumour.centroid, Breath(0.5, side)) for side in (1, -1))
    assert 1 < np.linalg.norm(way_in - way_out) < 5


def test_motion_has_more_than_one_pattern(phantom):
    motion = np.array([shift(phantom, phantom.landmarks.points, b).ravel() for b in breathing(np.arange(0, 60, 0.5))])
    strengths = np.linalg.svd(motion, compute_uv=False)
    assert strengths[2] > 0.015 * strengths[0]


def test_the_tumour_is_imaged_where_the_truth_puts_it():
    today, breath = Phantom(0, "ct", tumour_site="lung").with_setup((3, 8, -2)), Breath(1.4, 0.5, 2, 0.3)
    truth = today.move(today.tumour.points(), breath)
    oblique = Grid.centred((44, 44, 44), 1.2, truth.mean(axis=0), Rotation.from_rotvec((0.3, 0.5, 0.2)).as_matrix())
    mask = today.mask("tumour", breath, oblique).data > 0
    assert np.linalg.norm(oblique.points()[mask].mean(axis=0) - truth.mean(axis=0)) < 0.3
    image = today.volume(breath, oblique)
    assert np.mean(image.sample(truth) > -400) > 0.97
    assert np.mean(image.sample(today.tumour.points()) > -400) < 0.5


def test_the_fields_map_the_right_ways():
    ct, grid = Phantom(0, "ct"), Grid.centred((30, 30, 40), 2.0, (-65, 0, -10))
    pulled = ct.backward_field(INHALE, grid).pull(ct.reference, grid)
    np.testing.assert_allclose(pulled.data, ct.volume(INHALE, grid, noise=0).data, atol=0.5)
    points = grid.centre + POINTS[:50] / 10
    np.testing.assert_allclose(ct.forward_field(INHALE, grid).map(points), ct.move(points, INHALE), atol=0.02)


def test_contrasts_share_their_anatomy(phantom):
    t1, ct = Phantom(0, "t1"), Phantom(0, "ct")
    vessels, liver, lung = (phantom.tissues.data == t for t in (Tissue.LIVER_VESSEL, Tissue.LIVER, Tissue.LUNG))
    assert phantom.reference.data[vessels].mean() > 1.5 * phantom.reference.data[liver].mean()
    assert t1.reference.data[vessels].mean() < 0.7 * t1.reference.data[liver].mean()
    assert -900 < np.median(ct.reference.data[lung]) < -700
    random = [np.median(Phantom(0, intensity_seed=seed).reference.data[liver]) for seed in range(4)]
    assert np.ptp(random) > 50


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_patients_differ_and_are_adults(phantom, seed):
    other = Phantom(seed, spacing_mm=6)
    litres = {organ: other.mask(organ).data.sum() * 6**3 / 1e6 for organ in ("liver", "lungs")}
    assert 1.0 < litres["liver"] < 2.6
    assert 2.2 < litres["lungs"] < 6
    assert other.mask("lungs", INHALE).data.sum() * 6**3 / 1e6 > litres["lungs"] + 0.2
    assert np.linalg.norm(other.tumour.centroid - phantom.tumour.centroid) > 2
    assert min(len(named(other, kind)) for kind in ("liver", "lung", "wall")) >= 6


def test_an_atypical_patient_has_another_liver_and_leaves_the_usual_one_as_it_was(phantom):
    atypical = Phantom(0, atypical=True)
    usual, other = (patient.tissues.data == Tissue.LIVER for patient in (phantom, atypical))
    assert 0.5 < (usual & other).sum() / (usual | other).sum() < 0.95
    assert np.array_equal(Phantom(0).reference.data, phantom.reference.data)


def test_a_thick_slice_averages_thin_ones():
    ct = Phantom(0, "ct")
    thick = ct.plane("coronal", 4, thickness_mm=8.1)
    thin = [ct.plane("coronal", 4, 1, thick.centre + step * thick.normal) for step in (-2.7, 0, 2.7)]
    mean = np.mean([ct.image(grid, noise=0).data for grid in thin], axis=0)
    np.testing.assert_allclose(ct.image(thick, noise=0).data, mean, atol=0.5)


def test_a_cine_can_alternate_planes_and_repeats_exactly(phantom):
    times, planes = np.arange(4) / 4, [phantom.plane(name, 4) for name in ("sagittal", "coronal")]
    cine, again = (phantom.cine(times, breathing(times), planes) for _ in range(2))
    assert cine.kind == "cine"
    assert [image.grid.plane for image in cine.images] == ["sagittal", "coronal"] * 2
    assert all(plane.contains(phantom.tumour.centroid) for plane in planes)
    np.testing.assert_array_equal(cine.images[3].data, again.images[3].data)


def test_ultrasound_has_a_cone_a_shadow_and_speckle_that_moves_with_the_liver():
    patient = Phantom(0, "ultrasound")
    plane, breath = patient.plane("sagittal", 1), Breath(0.2)
    before, after = (patient.image(plane, b, noise=0) for b in (EXHALE, breath))
    assert 0.1 < np.mean(before.data > 0) < 0.5
    liver, lung = (
        patient.mask(organ, grid=plane).data.astype(bool) & (before.data > 0) for organ in ("liver", "lungs")
    )
    assert np.median(before.data[lung]) < 0.3 * np.median(before.data[liver])
    points = plane.points()[liver]
    followed, stayed = (
        np.corrcoef(before.data[liver], after.sample(where))[0, 1] for where in (patient.move(points, breath), points)
    )
    assert followed > 0.8 > 0.65 > stayed
    assert patient.volume(grid=patient.grid.with_spacing(8)).sample([patient.tumour.centroid])[0] > 20


@pytest.mark.parametrize("subject", [1, 3])
def test_a_real_liver_slides_when_animated(data, subject):
    volume, labels = (read_volume(data / "static" / f"abdomen-t2-{subject}{end}.nii.gz") for end in ("", "-labels"))
    patient = animate(volume, amplitude_mm=15)
    liver = labels.grid.points()[labels.data == 1][::50].astype(float)
    assert np.mean(shift(patient, liver)[:, 2] < -5) > 0.85
    assert np.abs(shift(patient, named(patient, "wall"))[:, 2]).max() == 0
    assert np.abs(patient.unmove(patient.move(liver, INHALE), INHALE) - liver).max() < 1e-4
    np.testing.assert_allclose(patient.volume(noise=0).data, volume.data, atol=1e-3 * volume.data.max())


def test_animation_finds_the_dome_and_the_wall():
    ct = Phantom(0, "ct", spacing_mm=4)
    patient = animate(ct.volume())
    assert patient.motion.dome_mm == pytest.approx(0, abs=20)
    assert np.abs(shift(patient, named(ct, "wall")[-4:])).max() < 1
    assert shift(patient, ct.tumour.centroid)[2] < -10


def test_wrong_input_is_named(phantom):
    with pytest.raises(InputError, match="contrast"):
        Phantom(0, "pet")
    with pytest.raises(InputError, match="depth"):
        phantom.move(POINTS, Breath(9))
    with pytest.raises(InputError, match="single slice"):
        animate(phantom.image(phantom.plane("axial")))
    with pytest.raises(InputError, match="No chest"):
        animate(Volume(np.zeros((9, 9, 9)), Grid.build((9, 9, 9), 5.0)))
