import json
import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.uid import ImplicitVRLittleEndian, RLELossless

from motionmodel.errors import InputError
from motionmodel.imaging.volume import fingerprint
from motionmodel.io.annotations import read_rois
from motionmodel.io.dicom.phases import named_phase
from motionmodel.io.images import Overrides, describe, read_series, read_volume, write_series
from motionmodel.io.transforms import is_transform_file, read_setup
from Testing.io.dicom_files import AXIAL, CORONAL, SAGITTAL, clock, image, item, save, values
from Testing.io.plain_itk import itk_write


def cine(folder, times, **attributes):
    for n, time in enumerate(times):
        image(folder / f"{(7 * n) % 11}-{n}", n, AcquisitionTime=clock(time), **attributes)


def stack(folder, depths, offset=0, **attributes):
    """Each slice's value is its depth, plus ``offset``."""
    for n, depth in enumerate(depths):
        image(folder / f"{offset}-{n}.dcm", depth + offset, (0, 0, depth), InstanceNumber=-n, **attributes)


def test_a_cine_is_found_among_strays_and_copies_and_ordered_by_time(tmp_path):
    folder = tmp_path / "Müller é" / "sub folder"
    cine(folder, [100, 100.25, 100.5, 101, 101.25], ImageOrientationPatient=SAGITTAL, syntax=ImplicitVRLittleEndian)
    shutil.copy(folder / "0-0", folder / "0-0 copy")
    (folder / "Thumbs.db").write_bytes(bytes(300))
    (folder / "notes.txt").write_text("exported")
    save(folder / "plan.dcm", Modality="RTPLAN")
    series = read_series(tmp_path)
    assert values(series) == [[0], [1], [2], [3], [4]]
    assert series.times_s.tolist() == [0, 0.25, 0.5, 1, 1.25]
    assert series.images[0].grid.to_world((1, 1, 0)).tolist() == [0, 1.5, -2]


@pytest.mark.parametrize("dates", [[None] * 4, ["20240101"] * 4, ["20240131"] * 2 + ["20240201"] * 2])
def test_times_cross_midnight(tmp_path, dates):
    for n, date in enumerate(dates):
        image(tmp_path / f"{9 - n}", n, AcquisitionTime=clock(86399.5 + n / 4), AcquisitionDate=date)
    series = read_series(tmp_path)
    assert values(series) == [[0], [1], [2], [3]]
    assert series.times_s.tolist() == [0, 0.25, 0.5, 0.75]


def test_a_repeated_frame_is_left_out(tmp_path):
    cine(tmp_path, [0, 0.2, 0.4, 0.4, 0.6, 0.8])
    assert read_series(tmp_path).times_s.tolist() == [0, 0.2, 0.4, 0.6, 0.8]


def test_stamps_in_whole_seconds_are_not_trusted_and_lose_no_frame(tmp_path):
    for n in range(12):
        image(tmp_path / f"{20 - n}", n, AcquisitionTime=clock(n * 7 // 8), InstanceNumber=n)
    series = read_series(tmp_path)
    assert series.times_s is None
    assert values(series) == [[n] for n in range(12)]


def test_trigger_times_count_from_a_shared_acquisition_time(tmp_path):
    for n in range(3):
        image(tmp_path / f"{9 - n}", n, AcquisitionTime="101500", TriggerTime=250 * n)
    assert read_series(tmp_path).times_s.tolist() == [0, 0.25, 0.5]


def test_crossing_planes_are_one_cine_whose_clock_advances(tmp_path):
    for n in range(6):
        image(
            tmp_path / f"{n}", n, ImageOrientationPatient=(SAGITTAL, CORONAL)[n % 2], AcquisitionTime=clock(n // 2 / 4)
        )
    series = read_series(tmp_path)
    assert (series.kind, describe(series)["planes"]) == ("cine", ["sagittal", "coronal"])
    assert np.all(np.diff(series.times_s) > 0)


@pytest.mark.parametrize("own_series", [False, True])
def test_slices_acquired_one_after_another_are_multislice(tmp_path, own_series):
    for n in range(20):
        place = n // 5
        image(tmp_path / f"{n}", n, (0, 0, -4 * place), 1 + place * own_series, AcquisitionTime=clock(n / 4))
    facts = describe(read_series(tmp_path))
    assert [facts[key] for key in ("kind", "frames", "positions", "interval_s")] == ["multislice", 5, 4, 0.25]


@pytest.mark.parametrize("own_series", [False, True])
def test_volumes_acquired_whole_are_a_timed_4d_image(tmp_path, own_series):
    for n in range(3):
        stack(tmp_path, [0, 3, 6], 100 * n, series=1 + n * own_series, AcquisitionTime=clock(9 - 1.5 * n))
    series = read_series(tmp_path)
    assert values(series) == [[200, 203, 206], [100, 103, 106], [0, 3, 6]]
    assert series.times_s.tolist() == [0, 1.5, 3]


def test_phases_are_joined_and_their_average_is_listed_beside_them(tmp_path, cli):
    for number, name in enumerate(["Gated, 50.0%", "Gated, 0.0%", "Gated, 25.0%", "Average 0-90%"]):
        stack(tmp_path, [0, 3, 6], 100 * number, series=number + 1, SeriesDescription=name, Modality="CT")
    assert list(json.loads(cli("info", tmp_path, "--json"))["series"]) == ["1-3", "4"]
    with pytest.raises(InputError, match=r"(?s)2 series.*Average.*`series`"):
        read_series(tmp_path)
    series = read_series(tmp_path, Overrides(series="1-3"))
    assert (series.phases_percent.tolist(), series.times_s) == ([0, 25, 50], None)
    assert [column[0] for column in values(series)] == [100, 200, 0]
    assert values(read_series(tmp_path, Overrides(series="average"))) == [[300, 303, 306]]
    assert values(read_series(tmp_path, Overrides(series="3"))) == [[200, 203, 206]]
    with pytest.raises(InputError, match="no single series called 7"):
        read_series(tmp_path, Overrides(series="7"))


def test_phases_without_a_percentage_keep_their_series_order_and_get_no_times(tmp_path):
    for number in range(3):
        for depth in range(3):
            attributes = {"SeriesDescription": f"CT_{number}0", "AcquisitionTime": clock(5 * depth - number + 9)}
            image(tmp_path / f"{number}-{depth}", number, (0, 0, depth), number + 1, Modality="CT", **attributes)
    series = read_series(tmp_path)
    assert (values(series), series.times_s) == ([[0] * 3, [1] * 3, [2] * 3], None)


def test_ultrasound_clips_of_one_series_are_separate(tmp_path):
    for number in (1, 2):
        image(tmp_path / f"{number}", np.full((3, 4, 6), number, np.uint8), None, Modality="US", FrameTime=50)
    with pytest.raises(InputError, match="2 series"):
        read_series(tmp_path)
    assert values(read_series(tmp_path, Overrides(series="1.2"))) == [[2]] * 3


def test_two_patients_are_never_joined(tmp_path):
    for number in range(2):
        stack(tmp_path, [0, 3], number, series=number + 1, SeriesDescription=f"{number}0%", PatientID=f"id{number}")
    with pytest.raises(InputError, match="2 series"):
        read_series(tmp_path)
    with pytest.raises(InputError, match="different patients"):
        read_series(tmp_path, Overrides(series="1,2"))


@pytest.mark.parametrize(
    ("description", "phase"),
    [
        ("P4^P100^S300^I00003, Gated, 30.0%A", 30),
        ("T=20%,PR=15% -> 25%", 20),
        ("Resp 3.0 B30f - 40%", 40),
        ("Resp 3.0 B30f 100% In", 0),
        ("Resp 3.0 B30f 0% In", 50),
        ("Resp 3.0 B30f 60% Ex", 20),
        ("MIP 0%-90%", None),
        ("Thorax 2.0", None),
        ("Thorax ASIR 30%", None),
        ("Chest 40% ASiR-V", None),
        ("Gated 20% ASIR 30%", 20),
        ("Gated 20% ASIR30", 20),
        ("Heart BestDiast 75 %", None),
    ],
)
def test_phases_in_descriptions(description, phase):
    assert named_phase(description)[0] == phase


def test_uneven_gaps_are_resampled_to_where_the_slices_were(tmp_path):
    stack(tmp_path, [0, 2, 4, 6, 10, 14, 16])
    volume = read_volume(tmp_path)
    assert volume.data[:, 0, 0].tolist() == volume.grid.points()[:, 0, 0, 2].tolist() == list(range(0, 17, 2))


def test_a_hole_in_a_volume_is_refused(tmp_path):
    stack(tmp_path, [0, 2, 4, 6, 40, 42])
    with pytest.raises(InputError, match=r"gap of 34\.0 mm"):
        read_volume(tmp_path)


def test_gantry_tilt_puts_every_slice_where_its_header_does(tmp_path):
    for n in range(4):
        image(tmp_path / f"{n}", n, (5, 6, 3 * n), ImageOrientationPatient=(1, 0, 0, 0, 0.96, -0.28))
    grid = read_volume(tmp_path).grid
    assert grid.to_world((2, 1, 3)) == pytest.approx((5 + 3, 6 + 1.92, 9 - 0.56))


def test_each_slice_has_its_own_rescale(tmp_path):
    for n, slope in enumerate([1, 0.5, 400]):
        image(tmp_path / f"{n}", 101, (0, 0, n), RescaleSlope=slope, RescaleIntercept=-1000)
    assert values(read_series(tmp_path)) == [[-899, -949.5, 39400]]


def test_unused_bits_take_the_sign_and_inverted_grey_is_turned(tmp_path):
    signed = image(tmp_path / "a", np.full((4, 6), 0x0FFF, np.int16), BitsStored=12, HighBit=11)
    inverted = image(tmp_path / "b", 5, BitsStored=12, HighBit=11, PhotometricInterpretation="MONOCHROME1")
    assert (values(read_series(signed)), values(read_series(inverted))) == ([[-1]], [[4090]])


@pytest.mark.parametrize("codec", ["RLE", "JPEG", "JPEG2000"])
def test_compressed_pixels_equal_plain_ones(tmp_path, codec):
    pixels = np.random.default_rng(0).integers(0, 3000, (32, 40)).astype(np.uint16)
    plain = image(tmp_path / "plain.dcm", pixels, RescaleSlope=1, RescaleIntercept=-1000, Modality="CT")
    dataset = pydicom.dcmread(plain)
    if codec == "RLE":
        dataset.compress(RLELossless)
    else:
        itk_write(sitk.GetImageFromArray(pixels), tmp_path / "itk.dcm", True, compressor=codec)
        packed = pydicom.dcmread(tmp_path / "itk.dcm")
        dataset.file_meta.TransferSyntaxUID = packed.file_meta.TransferSyntaxUID
        dataset["PixelData"] = packed["PixelData"]
    assert dataset.file_meta.TransferSyntaxUID.is_compressed
    dataset.save_as(tmp_path / "packed.dcm")
    assert np.array_equal(read_volume(tmp_path / "packed.dcm").data[0], pixels.astype(int) - 1000)
    (tmp_path / "cut.dcm").write_bytes((tmp_path / "packed.dcm").read_bytes()[:-200])
    with pytest.raises(InputError, match="truncated"):
        read_volume(tmp_path / "cut.dcm")


def test_enhanced_frames_are_sorted_by_place_and_phase(tmp_path):
    frames = [(phase, depth) for depth in (6, 0, 3) for phase in (50, 0)]
    groups = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=(0, 0, depth))],
            RespiratorySynchronizationSequence=[item(NominalPercentageOfRespiratoryPhase=phase)],
        )
        for phase, depth in frames
    ]
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=AXIAL)],
        PixelMeasuresSequence=[item(PixelSpacing=(3, 4))],
        PixelValueTransformationSequence=[item(RescaleSlope=2, RescaleIntercept=0)],
    )
    pixels = np.array([np.full((4, 6), sum(frame)) for frame in frames], np.uint16)
    bare = {"position": None, "ImageOrientationPatient": None, "PixelSpacing": None}
    image(
        tmp_path / "a", pixels, PerFrameFunctionalGroupsSequence=groups, SharedFunctionalGroupsSequence=[shared], **bare
    )
    series = read_series(tmp_path / "a")
    assert values(series) == [[0, 6, 12], [100, 106, 112]]
    assert series.images[0].grid.spacing.tolist() == [4, 3, 3]


@pytest.mark.parametrize(("component", "echo_ms"), [("PHASE", 1.2), ("MAGNITUDE", 2.4)])
def test_an_enhanced_file_that_mixes_kinds_of_image_is_a_series_of_each(tmp_path, component, echo_ms):
    groups = [
        item(
            FrameContentSequence=[item(FrameAcquisitionDateTime=f"20200101120000.{2 * step}")],
            MRImageFrameTypeSequence=[item(ComplexImageComponent=kind)],
            MREchoSequence=[item(EffectiveEchoTime=echo)],
        )
        for step in range(3)
        for kind, echo in (("MAGNITUDE", 1.2), (component, echo_ms))
    ]
    pixels = np.arange(6, dtype=np.uint16).repeat(24).reshape(6, 4, 6)
    path = image(tmp_path / "a", pixels, PerFrameFunctionalGroupsSequence=groups)
    with pytest.raises(InputError, match=f"{component.lower()}, TE {echo_ms} ms"):
        read_series(path)
    first, second = (read_series(path, Overrides(series=name)) for name in ("1.1", "1.2"))
    assert (values(first), values(second)) == ([[0], [2], [4]], [[1], [3], [5]])
    assert first.times_s.tolist() == [0, 0.2, 0.4]


def test_colour_ultrasound_has_its_region_calibration_and_frame_times(tmp_path):
    region = item(RegionSpatialFormat=1, PhysicalUnitsXDirection=3, PhysicalUnitsYDirection=3)
    region.update(item(PhysicalDeltaX=0.03, PhysicalDeltaY=0.04, RegionLocationMaxX1=5, RegionLocationMaxY1=3))
    colour = np.broadcast_to(np.uint8([[200, 0, 0], [0, 200, 0], [90, 90, 90]])[:, None, None], (3, 4, 6, 3))
    attributes = {
        "SOPClassUID": pydicom.uid.UltrasoundMultiFrameImageStorage,
        "Modality": "US",
        "ImageOrientationPatient": None,
        "PixelSpacing": None,
        "SamplesPerPixel": 3,
        "PlanarConfiguration": 0,
        "PhotometricInterpretation": "RGB",
        "PixelData": colour.tobytes(),
        "FrameTimeVector": (0, 50, 70),
        "SequenceOfUltrasoundRegions": [region],
    }
    series = read_series(image(tmp_path / "us", colour[..., 0], None, **attributes))
    assert values(series) == [[60], [117], [90]]
    assert series.times_s.tolist() == [0, 0.05, 0.12]
    assert series.images[0].grid.spacing[:2].tolist() == [0.3, 0.4]
    assert series.source.missing == {"orientation"}


@pytest.mark.parametrize(
    ("lie", "cause"),
    [
        ({"Rows": 5}, "truncated"),
        ({"Rows": 2}, "more pixels"),
        ({"NumberOfFrames": 10**9}, "limit"),
        ({"ImageOrientationPatient": (1, 0, 0, 1, 0, 0)}, "perpendicular"),
    ],
)
def test_lying_headers(tmp_path, cli, lie, cause):
    assert cause in cli("info", image(tmp_path / "a.dcm", 1, **lie), status=2)


@pytest.mark.parametrize(("limit", "cause"), [("folders.MAX_FILES", "files"), ("dicom.series.MAX_IMAGES", "images")])
def test_a_folder_past_its_limits_is_refused(tmp_path, cli, monkeypatch, limit, cause):
    cine(tmp_path, [0, 1, 2])
    monkeypatch.setattr(f"motionmodel.io.{limit}", 2)
    assert f"{cause}, and the limit is 2" in cli("info", tmp_path, status=2)


def test_no_identifier_reaches_a_written_series_or_info(tmp_path, cli):
    cine(tmp_path / "Smith", [0, 1], PatientName="Smith^Ann", PatientID="MRN778899")
    write_series(tmp_path / "out.seq.nrrd", read_series(tmp_path / "Smith"))
    told = (tmp_path / "out.seq.nrrd").read_bytes() + cli("info", tmp_path / "Smith", "--json").encode()
    assert not any(word in told for word in (b"Smith", b"778899", b"1.2.4"))


def test_a_segmentation_with_empty_frames_left_out(tmp_path):
    frames = [(1, 8), (1, 0), (1, 2), (2, 2)]
    groups = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=(0, 0, depth))],
            SegmentIdentificationSequence=[item(ReferencedSegmentNumber=number)],
        )
        for number, depth in frames
    ]
    pixels = np.zeros((4, 4, 6), np.uint8)
    pixels[:, 1, 2], pixels[:, 0, 0] = 200, 100
    segments = [item(SegmentNumber=number, SegmentLabel=name) for number, name in ((1, "GTV"), (2, "node"))]
    attributes = {"Modality": "SEG", "SegmentationType": "FRACTIONAL", "MaximumFractionalValue": 255}
    path = image(
        tmp_path / "seg", pixels, PerFrameFunctionalGroupsSequence=groups, SegmentSequence=segments, **attributes
    )
    found = {roi.name: roi.points().tolist() for roi in read_rois(path)}
    assert found == {"GTV": [[3, 2, 0], [3, 2, 2], [3, 2, 8]], "node": [[3, 2, 2]]}


def test_a_registration_maps_the_model_to_the_room_whichever_scan_was_fixed(tmp_path):
    def registered(uid, *matrices):
        steps = [item(FrameOfReferenceTransformationMatrix=matrix.ravel().tolist()) for matrix in matrices]
        return item(FrameOfReferenceUID=uid, MatrixRegistrationSequence=[item(MatrixSequence=steps)])

    shift, turn = np.eye(4), np.eye(4)
    shift[0, 3], turn[:2, :2] = 10, [[0, -1], [1, 0]]
    items = [registered("1.1", np.eye(4)), registered("1.2", shift, turn)]
    path = save(tmp_path / "reg", Modality="REG", FrameOfReferenceUID="1.1", RegistrationSequence=items)
    assert is_transform_file(path)
    # The origin of 1.2 is shifted and then turned, to (0, 10, 0) in 1.1.
    assert read_setup(path) @ (0, 10, 0, 1) == pytest.approx((0, 0, 0, 1))
    assert read_setup(path, fingerprint("1.2")) @ (0, 0, 0, 1) == pytest.approx((0, 10, 0, 1))
    assert read_setup(path, None, fingerprint("1.1")) @ (0, 0, 0, 1) == pytest.approx((0, 10, 0, 1))
    with pytest.raises(InputError, match="other scans"):
        read_setup(path, fingerprint("1.9"))
