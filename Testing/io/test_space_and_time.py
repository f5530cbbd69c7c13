"""Which DICOM frames are slices of a volume, which are times, and when those were."""

import shutil

import numpy as np
import pydicom
import pytest

from motionmodel.errors import InputError
from motionmodel.imaging import apply_affine
from motionmodel.io.images import Overrides, open_series, read_series
from Testing.io.dicom_files import AXIAL, SAGITTAL, clock, image, item, values

CT = {"Modality": "CT"}


@pytest.mark.parametrize("told_by", ["AcquisitionNumber", "AcquisitionTime", "InstanceNumber"])
def test_a_4dct_in_one_series_is_volumes(tmp_path, told_by):
    for n in range(15):
        label = {"AcquisitionNumber": n // 5 + 1, "AcquisitionTime": clock(n / 10), "InstanceNumber": n + 1}[told_by]
        image(tmp_path / f"{7 * n % 15}", n, (0, 0, 3 * (n % 5)), **CT, **{told_by: label})
    assert sorted(values(read_series(tmp_path))) == np.arange(15).reshape(3, 5).tolist()


def test_a_ct_that_dwells_at_each_position_is_not_taken_for_sorted(tmp_path):
    for n in range(15):
        image(tmp_path / f"{n}", n, (0, 0, 3 * (n // 3)), InstanceNumber=n + 1, AcquisitionTime=clock(n / 4), **CT)
    assert read_series(tmp_path).kind == "multislice"


@pytest.mark.parametrize("phases", [[""], ["0%", "50%"]])
def test_a_slice_that_two_acquisitions_share_is_used_once(tmp_path, phases):
    for series, name in enumerate(phases):
        for n, depth in enumerate([0, 3, 6, 6.006, 9, 12]):
            given = {"InstanceNumber": n + 1, "AcquisitionNumber": n // 3, "SeriesDescription": name, **CT}
            image(tmp_path / f"{series}-{9 - n}", n, (0, 0, depth), series + 1, AcquisitionTime=clock(n / 4), **given)
    assert values(read_series(tmp_path)) == [[0, 1, 2, 4, 5]] * len(phases)


def test_amplitude_bins_on_both_limbs_are_one_cycle(tmp_path):
    cycle = ["100% Ex", "50% Ex", "0% Ex", "0% In", "50% In", "100% In"]
    for number, name in enumerate(cycle):
        for depth in range(3):
            image(tmp_path / f"{number}-{depth}", number, (0, 0, depth), 9 - number, SeriesDescription=name, **CT)
    series = read_series(tmp_path)
    assert values(series) == [[number] * 3 for number in range(6)]
    assert np.all(np.diff(series.phases_percent) > 0)
    assert "durations" in series.source.missing


def test_reconstructions_of_one_scan_are_not_phases(tmp_path):
    for number in (3, 5, 7):
        for depth in range(3):
            image(tmp_path / f"{number}-{depth}", 1, (0, 0, depth), number, SeriesDescription=f"ASIR {number}0%", **CT)
    with pytest.raises(InputError, match="3 series"):
        read_series(tmp_path)


@pytest.mark.parametrize("count", [1, 2])
def test_an_enhanced_ultrasound_volume_is_not_a_cine(tmp_path, count):
    groups = [
        item(
            PlanePositionVolumeSequence=[item(ImagePositionVolume=(0.0, 0.0, 0.7 * depth))],
            TemporalPositionSequence=[item(TemporalPositionTimeOffset=0.25 * step)],
        )
        for step in range(count)
        for depth in range(4)
    ]
    given = {
        "SOPClassUID": "1.2.840.10008.5.1.4.1.1.6.2",
        "Modality": "US",
        "ImageOrientationPatient": None,
        "PerFrameFunctionalGroupsSequence": groups,
        "SharedFunctionalGroupsSequence": [item(PlaneOrientationVolumeSequence=[item(ImageOrientationVolume=AXIAL)])],
    }
    pixels = np.arange(4 * count, dtype=np.uint8).repeat(24).reshape(-1, 4, 6)
    series = read_series(image(tmp_path / "us", pixels, None, **given))
    assert values(series) == np.arange(4 * count).reshape(count, 4).tolist()
    assert series[0].grid.spacing == pytest.approx((1.5, 2, 0.7))
    assert (series.source.missing, series.interval_s) == ({"orientation"}, 0.25 if count > 1 else None)


def csa_header(**fields):
    """Siemens's CSA2 layout."""
    whole = b"SV10\4\3\2\1" + np.uint32([len(fields), 77]).tobytes()
    for name, numbers in fields.items():
        whole += name.encode().ljust(64, b"\0") + np.int32(len(numbers)).tobytes()
        whole += (b"US\0\0" if len(numbers) == 1 else b"FD\0\0") + np.int32([0, len(numbers), 77]).tobytes()
        whole += b"".join(np.int32([8, 8, 77, 8]).tobytes() + str(n).encode().ljust(8, b"\0") for n in numbers)
    return whole


@pytest.mark.filterwarnings("ignore:The DICOM readers")
@pytest.mark.parametrize("direction", [1, -1])
def test_a_mosaic_lies_where_nibabel_puts_it(tmp_path, direction):
    from nibabel.nicom.dicomwrappers import wrapper_from_file

    picture = np.arange(12 * 18, dtype=np.uint16).reshape(12, 18)
    given = {"ImageType": ("ORIGINAL", "PRIMARY", "M", "MOSAIC"), "SpacingBetweenSlices": 6, "MRAcquisitionType": "2D"}
    path = image(tmp_path / "a", picture, (5, -60, 70), ImageOrientationPatient=SAGITTAL, **given)
    with pytest.raises(InputError, match="mosaic"):
        read_series(path)
    dataset = pydicom.dcmread(path)
    header = csa_header(NumberOfImagesInMosaic=[7], SliceNormalVector=[direction, 0, 0], AcquisitionMatrixText=[4])
    dataset.private_block(0x29, "SIEMENS CSA HEADER", create=True).add_new(0x10, "OB", header)
    dataset.save_as(path)
    (volume,), theirs = read_series(path), wrapper_from_file(path)
    indices = np.argwhere(np.ones((4, 6, 7)))
    assert volume.grid.size == (6, 4, 7)
    assert volume.sample(apply_affine(theirs.affine, indices)) == pytest.approx(theirs.get_data().ravel(), abs=1e-3)


def test_the_padding_of_a_ct_takes_its_lowest_other_value(tmp_path):
    pixels = np.int16([[-2000, 24, 1000]] * 2)
    path = image(tmp_path / "a", pixels, RescaleIntercept=-1024, **CT)
    dataset = pydicom.dcmread(path)
    dataset.add_new("PixelPaddingValue", "US", 2**16 - 2000)
    dataset.save_as(path)
    assert read_series(path)[0].data[0, 0].tolist() == [-1000, -1000, -24]


TIMES = 36000.2 + 0.25 * np.arange(14)
BEATS = 36000.2 + 0.9 * ((TIMES - 36000.2) // 0.9)
STAMPINGS = {
    "acquired": (TIMES, None, True),
    "triggered from the start": (TIMES[:1].repeat(14), TIMES - TIMES[0], True),
    "triggered by each stamped beat": (BEATS, TIMES - BEATS, True),
    "counted twice": (TIMES, TIMES - TIMES[0], True),
    "counted twice, to the second": (TIMES // 1, TIMES - TIMES[0], True),
    "counted twice, to the beat": (BEATS, TIMES - TIMES[0], True),
    "beats beside the acquisition time": (TIMES, TIMES - BEATS, True),
    "beats that are not stamped": (TIMES[:1].repeat(14), TIMES - BEATS, False),
    "beats, and whole seconds": (TIMES // 1, TIMES - BEATS, False),
    "whole seconds": (TIMES // 1, None, False),
    "none": (None, None, False),
}


def stamped(folder, stamping, names, first_number=1, midnight=0.0):
    acquired, triggered, _ = STAMPINGS[stamping]
    for n, name in enumerate(names):
        given = {} if acquired is None else {"AcquisitionTime": clock(acquired[n] + midnight)}
        given |= {} if triggered is None else {"TriggerTime": round(1000 * triggered[n], 1)}
        image(folder / f"{name}", n, InstanceNumber=first_number + n, **given)


@pytest.mark.parametrize("stamping", STAMPINGS)
def test_times_are_right_or_asked_for(tmp_path, stamping):
    stamped(tmp_path, stamping, range(14, 0, -1))
    series = read_series(tmp_path)
    assert values(series) == [[n] for n in range(14)]
    if STAMPINGS[stamping][2]:
        assert series.times_s == pytest.approx(TIMES - TIMES[0], abs=1e-3)
    else:
        with pytest.raises(InputError, match="interval_s"):
            series.frames()


@pytest.mark.parametrize("seed", range(44))
def test_shuffled_repeated_and_restamped_frames_are_the_same_cine_or_refused(tmp_path, seed):
    random, stamping = np.random.default_rng(seed), list(STAMPINGS)[seed % len(STAMPINGS)]
    midnight = random.choice([0, 86400 - 36002])
    stamped(tmp_path / "b", stamping, random.permutation(14), midnight=midnight)
    again = random.choice(["whole", "renumbered", "some", "copied"])
    if again == "copied":
        shutil.copytree(tmp_path / "b", tmp_path / "a", copy_function=shutil.copyfile)
    else:
        stamped(tmp_path / "a", stamping, random.permutation(14), 15 if again == "renumbered" else 1, midnight)
    for file in sorted((tmp_path / "a").iterdir()) if again in ("some", "copied") else ():
        if random.random() < 0.5:
            file.unlink()
    series = read_series(tmp_path)
    assert values(series) == [[n] for n in range(14)]
    assert series.times_s is not None or not STAMPINGS[stamping][2]
    assert series.times_s is None or series.times_s == pytest.approx(TIMES - TIMES[0], abs=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_shuffled_and_repeated_slices_are_the_same_4d_image(tmp_path, seed):
    random, told_by = (
        np.random.default_rng(seed),
        ["AcquisitionNumber", "AcquisitionTime", "SeriesDescription"][seed % 3],
    )
    frames = random.permutation([*range(15), *random.integers(15, size=random.integers(20))]).tolist()
    for name, n in enumerate(frames):
        label = {"AcquisitionNumber": n // 5, "AcquisitionTime": clock(n / 10), "SeriesDescription": f"{n // 5}0%"}
        series = 1 + n // 5 * (told_by == "SeriesDescription")
        image(
            tmp_path / f"{name}",
            n,
            (0, 0, 3 * (n % 5)),
            series,
            InstanceNumber=n + 1,
            **{told_by: label[told_by]},
            **CT,
        )
    assert values(read_series(tmp_path)) == np.arange(15).reshape(3, 5).tolist()


def test_frames_that_froze_are_not_taken_for_copies(tmp_path):
    for n, value in enumerate([1, 2, 2, 2, 3, 4]):
        image(tmp_path / f"{n}", value, InstanceNumber=n + 1)
    assert len(read_series(tmp_path, Overrides(interval_s=0.2))) == 6


@pytest.mark.parametrize("step_ms", [3.4, 167_000])
def test_an_impossible_frame_rate_is_not_used(tmp_path, step_ms):
    series = open_series(image(tmp_path / "a", np.zeros((5, 4, 6), np.uint16), FrameTime=step_ms))
    assert series.times_s is None
    assert "cannot be the frame rate" in series.notes[0]
