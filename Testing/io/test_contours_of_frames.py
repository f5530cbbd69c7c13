"""A contour belongs to the frame that its file names."""

import numpy as np
import pytest
from scipy import ndimage

from motionmodel.errors import InputError
from motionmodel.io.annotations import read_landmarks, read_rois
from motionmodel.io.contours import contours_by_frame
from motionmodel.io.images import read_series, write_series
from motionmodel.io.results import read_result
from motionmodel.workflows import Annotations, TrackRequest, track
from motionmodel.workflows.contour_scores import contour_scores
from Testing.io.dicom_files import CORONAL, SAGITTAL, clock, image, item, save

SHIFTS = [0, 0, 1, 2, 3, 4, 5, 5]
"""Rows of 2 mm, towards the feet."""
PLANE = {"ImageOrientationPatient": SAGITTAL, "PixelSpacing": (2, 2)}


def centre(frame):
    return np.array([0, 48, -2 * (20 + SHIFTS[frame])], float)


def link(frame, is_enhanced=False):
    uid, number = ("1.9", frame + 1) if is_enhanced else (f"1.9.{frame}", None)
    return [item(ReferencedSOPInstanceUID=uid, ReferencedFrameNumber=number)]


@pytest.fixture(scope="module")
def cines(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cines")
    texture = ndimage.gaussian_filter(np.random.default_rng(0).random((64, 48)), 1.5)
    frames = np.uint16([4000 * texture[8 - shift : 56 - shift] for shift in SHIFTS])
    for n, frame in enumerate(frames):
        image(folder / "classic" / f"{9 - n}", frame, AcquisitionTime=clock(n / 4), SOPInstanceUID=f"1.9.{n}", **PLANE)
    image(folder / "enhanced", frames, FrameTime=250, SOPInstanceUID="1.9", **PLANE)
    return folder


def segmentation(path, frames, is_enhanced=False):
    rows, columns = np.mgrid[:48, :48]
    masks = np.uint8([np.hypot(rows - 20 - SHIFTS[frame], columns - 24) < 5 for frame in frames])
    groups = [
        item(
            DerivationImageSequence=[item(SourceImageSequence=link(frame, is_enhanced))],
            SegmentIdentificationSequence=[item(ReferencedSegmentNumber=1)],
        )
        for frame in frames
    ]
    given = {"PerFrameFunctionalGroupsSequence": groups, "SegmentSequence": [item(SegmentNumber=1, SegmentLabel="GTV")]}
    return image(path, masks, Modality="SEG", SegmentationType="FRACTIONAL", MaximumFractionalValue=1, **PLANE, **given)


def structure_set(path, **structures):
    def contour(points, images):
        kind = "POINT" if len(points) == 1 else "CLOSED_PLANAR"
        return item(ContourGeometricType=kind, ContourData=np.ravel(points).tolist(), ContourImageSequence=images)

    return save(
        path,
        Modality="RTSTRUCT",
        SOPClassUID="1.2.840.10008.5.1.4.1.1.481.3",
        StructureSetROISequence=[item(ROINumber=n, ROIName=name) for n, name in enumerate(structures)],
        ROIContourSequence=[
            item(ReferencedROINumber=n, ContourSequence=[contour(*each) for each in own])
            for n, own in enumerate(structures.values())
        ],
    )


SQUARE = 9 * np.array([[0, -1, -1], [0, 1, -1], [0, 1, 1], [0, -1, 1]])


def squares(path, frames, is_enhanced=False):
    return structure_set(path, GTV=[(centre(frame) + SQUARE, link(frame, is_enhanced)) for frame in frames])


def tracked(cine, out, given):
    track(TrackRequest(cine, out, annotations=given))
    return read_result(out).trajectories(0)


@pytest.mark.parametrize("write", [segmentation, squares])
@pytest.mark.parametrize("kind", ["classic", "enhanced"])
def test_the_earliest_contour_is_tracked_and_the_others_score_it(cines, tmp_path, write, kind):
    given = Annotations(roi=write(tmp_path / "roi", [7, 4, 5], kind == "enhanced"))
    contours = contours_by_frame(given.roi, cines / kind)
    assert [(frame, roi.centroid.round(1).tolist()) for frame, (roi,) in contours.items()] == [
        (frame, centre(frame).tolist()) for frame in (4, 5, 7)
    ]
    now = tracked(cines / kind, tmp_path / "result", given)
    assert now.positions[:, 0] == pytest.approx(np.array([centre(frame) for frame in range(8)]), abs=0.7)
    scores = contour_scores(given, cines / kind, now)["GTV"]
    assert scores["frames"] == [5, 7]
    assert scores["mean_error_mm"] < 0.7


def test_a_named_frame_chooses_among_the_contours(cines, tmp_path):
    roi = segmentation(tmp_path / "roi", [0, 6])
    now = tracked(cines / "classic", tmp_path / "result", Annotations(roi=roi, drawn_on_frame=6))
    assert now.positions[6, 0] == pytest.approx(centre(6), abs=0.2)
    with pytest.raises(InputError, match="but not on 3"):
        tracked(cines / "classic", tmp_path / "result", Annotations(roi=roi, drawn_on_frame=3))


@pytest.mark.parametrize("write", [segmentation, squares])
def test_a_frame_that_the_cine_no_longer_names_is_asked_for(cines, tmp_path, write):
    write_series(tmp_path / "cine.seq.nrrd", read_series(cines / "classic"))
    with pytest.raises(InputError, match="drawn_on_frame"):
        tracked(tmp_path / "cine.seq.nrrd", tmp_path / "result", Annotations(roi=write(tmp_path / "roi", [6])))


def test_points_are_landmarks_on_their_own_frames(cines, tmp_path, cli):
    path = structure_set(tmp_path / "points", A=[([centre(6)], link(6))], B=[([np.add(centre(0), (0, 9, 0))], link(0))])
    assert read_landmarks(path).labels == ("A", "B")
    now = tracked(cines / "classic", tmp_path / "result", Annotations(landmarks=path))
    assert now.positions[0, now.labels.index("A")] == pytest.approx(centre(0), abs=0.7)
    assert "--landmarks" in cli("track", cines / "classic", "--roi", path, "--out", tmp_path / "other", status=2)


def test_contours_in_crossing_planes_are_kept_apart(tmp_path):
    for n, orientation in enumerate((SAGITTAL, CORONAL)):
        given = {"ImageOrientationPatient": orientation, "AcquisitionTime": clock(n / 4), "SOPInstanceUID": f"1.9.{n}"}
        image(tmp_path / "cine" / f"{n}", 1, **given)
    path = structure_set(tmp_path / "roi", GTV=[(SQUARE, link(0)), (SQUARE[:, [1, 0, 2]], link(1))])
    planes = {frame: roi.mask.grid.plane for frame, (roi,) in contours_by_frame(path, tmp_path / "cine").items()}
    assert planes == {0: "sagittal", 1: "coronal"}


def test_the_solids_of_several_phases_are_not_merged(tmp_path):
    solids = [(np.add(SQUARE, (3 * (n % 3), 0, n // 3)), link(n)) for n in range(6)]
    assert len(read_rois(structure_set(tmp_path / "one", GTV=solids[:3]))) == 1
    with pytest.raises(InputError, match="at several times"):
        read_rois(structure_set(tmp_path / "two", GTV=solids))
