import shutil
import subprocess

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from pydicom.uid import RTStructureSetStorage
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from motionmodel.errors import InputError
from motionmodel.imaging import ForwardField, Grid, Roi, Series, Volume
from motionmodel.io.annotations import read_rois
from motionmodel.io.dicom.rt_series import find_volumes, referenced_volume
from motionmodel.io.dicom.rt_writing import write_derived, write_dose, write_registration, write_structures
from motionmodel.io.dicom.writing import decimals
from motionmodel.io.images import read_volume, write_field, write_volume
from Testing.clinical.cases import ball, write_phases
from Testing.io.dicom_files import item, save

GRID = Grid.centred((40, 36, 24), (1.5, 1.5, 2.5), (20, -30, 100))
SHIFT = np.array([3.0, -4.5, -7.5])


def tool(name, *arguments):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    done = subprocess.run([name, *map(str, arguments)], capture_output=True, text=True, errors="replace", check=False)
    return done.stdout + done.stderr


def blob(centre):
    return Volume((1000 * np.exp(-((GRID.points() - centre) ** 2).sum(-1) / 100)).astype(np.int16), GRID)


def hollow():
    """A thick shell, so that some slices have a hole."""
    outer = ball(20, GRID.centre, "Shell\\ü\n")
    hole = np.linalg.norm(outer.mask.grid.points() - GRID.centre - 3, axis=-1) < 10
    return Roi(outer.name, Volume(outer.mask.data * ~hole, outer.mask.grid))


def dice(first, second):
    return 2 * np.sum(first & second) / (first.sum() + second.sum())


def ramp(points):
    return 50 + (points - GRID.centre) @ (0.1, 0.2, -0.3)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Two phases, in which a blob moves by ``SHIFT``, and one of everything that we write."""
    folder, images = tmp_path_factory.mktemp("study") / "case", [blob(GRID.centre), blob(GRID.centre + SHIFT)]
    first, second = find_volumes(write_phases(folder, Series(images)), images)
    write_structures(folder / "rs.dcm", [(hollow(), "PTV"), (ball(8, GRID.centre + SHIFT), "")], second, 10)
    left_handed = Grid.centred((8, 8, 8), 10, GRID.centre, np.diag([1, -1, 1]))
    field = ForwardField((SHIFT + 0.02 * (left_handed.points() - GRID.centre)).astype(np.float32), left_handed)
    write_registration(folder / "reg.dcm", field, first, second, 11, "Reference to phase 1")
    for name, plans in (("rd.dcm", ["1.2.3"]), ("unplanned.dcm", [])):
        write_dose(folder.parent / name, Volume(ramp(left_handed.points()), left_handed), plans, first, 13, "Estimate")
    write_derived(folder.parent / "mip", images[1], first, 12, "MIP")
    return folder


def test_a_dose_on_any_grid_is_read_in_its_place_by_simpleitk(study):
    image = sitk.ReadImage(study.parent / "rd.dcm")
    index = image.TransformPhysicalPointToIndex(GRID.centre + SHIFT)
    gray = image[index] * float(image.GetMetaData("3004|000e"))  # It leaves the dose's scaling to its caller.
    assert gray == pytest.approx(ramp(np.array(image.TransformIndexToPhysicalPoint(index))), abs=0.01)
    assert pydicom.dcmread(study.parent / "rd.dcm").ReferencedRTPlanSequence[0].ReferencedSOPInstanceUID == "1.2.3"


def test_dciodvfy_finds_no_error(study):
    for file in (
        *study.parent.glob("*.dcm"),
        study / "rs.dcm",
        study / "reg.dcm",
        next((study.parent / "mip").iterdir()),
    ):
        verdict = tool("dciodvfy", file)
        assert any(kind in verdict for kind in ("RTStructureSet", "DeformableSpatialRegistration", "CTImage", "RTDose"))
        assert "Error" not in verdict


def test_everything_joins_the_sources_study_with_uids_of_its_own(study):
    files = [study / "rs.dcm", study / "reg.dcm", *(study.parent / "mip").iterdir(), *study.glob("?/*")]
    headers = [pydicom.dcmread(file) for file in files]
    assert len({(h.PatientID, h.StudyInstanceUID, h.FrameOfReferenceUID) for h in headers}) == 1
    assert len({h.SOPInstanceUID for h in headers}) == len(files)
    assert len({h.SeriesInstanceUID for h in headers}) == 5
    assert read_volume(study.parent / "mip").equals(blob(GRID.centre + SHIFT))


def test_plastimatch_and_we_read_our_structures_back(study, tmp_path):
    tool(
        "plastimatch",
        "convert",
        "--input",
        study / "rs.dcm",
        "--referenced-ct",
        study / "1",
        "--output-prefix",
        f"{tmp_path}/",
    )
    files = [next(tmp_path.glob("Shell*")), tmp_path / "GTV.mha"]
    for file, ours, true in zip(
        files, read_rois(study / "rs.dcm"), (hollow(), ball(8, GRID.centre + SHIFT)), strict=True
    ):
        theirs = read_volume(file)
        wanted = true.mask.sample(theirs.grid.points(), outside=0) >= 0.5
        assert dice(theirs.data > 0, wanted) >= 0.95
        assert dice(ours.mask.sample(theirs.grid.points(), outside=0) >= 0.5, wanted) >= 0.95
        np.testing.assert_allclose(ours.centroid, true.centroid, atol=0.3)


def test_plastimatch_brings_the_phase_onto_the_reference_with_our_registrations_vectors(study, tmp_path):
    """plastimatch cannot open a DICOM registration, so its grid is decoded here as PS3.3 C.20.3.1.1 says."""
    registered, source = pydicom.dcmread(study / "reg.dcm").DeformableRegistrationSequence
    assert "DeformableRegistrationGridSequence" not in registered
    uids = {pydicom.dcmread(file).SOPInstanceUID for file in (study / "1").iterdir()}
    assert {image.ReferencedSOPInstanceUID for image in source.ReferencedImageSequence} == uids
    (offsets,) = source.DeformableRegistrationGridSequence
    row, column = np.reshape(offsets.ImageOrientationPatient, (2, 3)).astype(float)
    axes = np.column_stack([row, column, np.cross(row, column)])
    grid = Grid.build(offsets.GridDimensions, offsets.GridResolution, offsets.ImagePositionPatient, axes)
    vectors = np.frombuffer(offsets.VectorGridData, "<f4").reshape(*grid.shape, 3)
    np.testing.assert_allclose(vectors, SHIFT + 0.02 * (grid.points() - GRID.centre), atol=0.01)

    write_field(tmp_path / "field.mha", ForwardField(vectors, grid))
    write_volume(tmp_path / "fixed.mha", blob(GRID.centre))
    files = ("--xf", tmp_path / "field.mha", "--fixed", tmp_path / "fixed.mha", "--output-img", tmp_path / "out.mha")
    tool("plastimatch", "warp", "--input", study / "1", *files)
    warped = read_volume(tmp_path / "out.mha")
    np.testing.assert_allclose(Roi("", Volume(warped.data > 300, warped.grid)).centroid, GRID.centre, atol=0.3)


def test_a_structure_set_leads_to_the_phase_that_it_was_drawn_on(study, tmp_path):
    assert referenced_volume(study / "rs.dcm").equals(blob(GRID.centre + SHIFT))
    (tmp_path / "alone").mkdir()
    alone = shutil.copy(study / "rs.dcm", tmp_path / "alone" / "rs.dcm")
    assert referenced_volume(alone) is None
    assert referenced_volume(alone, [study]).equals(blob(GRID.centre + SHIFT))


def structure_set(path, **structures):
    def contours(polygons):
        return [item(ContourGeometricType="CLOSED_PLANAR", ContourData=decimals(np.ravel(p))) for p in polygons]

    return save(
        path,
        SOPClassUID=RTStructureSetStorage,
        Modality="RTSTRUCT",
        StructureSetROISequence=[item(ROINumber=n, ROIName=name) for n, name in enumerate(structures)],
        ROIContourSequence=[
            item(ReferencedROINumber=n, ContourSequence=contours(p)) for n, p in enumerate(structures.values())
        ],
    )


def square(z, half=10):
    return [(-half, -half, z), (half, -half, z), (half, half, z), (-half, half, z)]


def cubic_mm(roi):
    return roi.mask.data.sum() * abs(np.linalg.det(roi.mask.grid.affine))


def test_holes_islands_uneven_slices_and_single_slices_have_their_volumes(tmp_path):
    structures = {
        "ring": ([square(z, half) for z in (0, 2, 4) for half in (10, 5)], 300 * 6),
        "islands": ([square(z) for z in (0, 2, 4, 20, 22)], 400 * 10),
        "uneven": ([square(z) for z in (0, 2, 4, 6, 8, 12, 16, 20)], 400 * 23),
        "single": ([square(2)], 400 * 2),
        "empty": ([], None),
    }
    rois = read_rois(structure_set(tmp_path / "rs.dcm", **{name: own[0] for name, own in structures.items()}))
    assert {roi.name: cubic_mm(roi) for roi in rois} == pytest.approx({n: s[1] for n, s in structures.items() if s[1]})
    assert not any(roi.mask.grid.is_slice for roi in rois)


@given(st.integers(0, 10**6))
def test_a_prism_in_any_plane_has_its_volume(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    hull, turn = ConvexHull(rng.normal(0, rng.uniform(3, 40), (12, 2))), Rotation.random(random_state=seed)
    polygons = [turn.apply(np.insert(hull.points[hull.vertices], 2, z, axis=1)) for z in (0, 3, 6)]
    (roi,) = read_rois(structure_set(tmp_path_factory.mktemp("prism") / "rs.dcm", prism=polygons))
    assert cubic_mm(roi) == pytest.approx(9 * hull.volume, rel=0.02)
    assert turn.inv().apply(roi.centroid)[2] == pytest.approx(3, abs=0.01)


@given(st.integers(140, 900), st.integers(0, 255))
def test_a_damaged_structure_set_is_read_or_refused(tmp_path_factory, place, value):
    path = structure_set(tmp_path_factory.mktemp("damaged") / "rs.dcm", box=[square(z) for z in range(5)])
    content = bytearray(path.read_bytes())
    content[place % len(content)] = value
    path.write_bytes(content)
    try:
        assert read_rois(path)[0].mask.data.any()
    except InputError as error:
        assert "rs.dcm" in str(error)  # noqa: PT017


def test_a_real_structure_set_gives_its_outline_and_not_its_isocentres(data):
    (roi,) = read_rois(data / "formats" / "pydicom" / "rtstruct.dcm")
    assert (roi.name, cubic_mm(roi)) == ("patient", pytest.approx(400 * 300 * 30))
