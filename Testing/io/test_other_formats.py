"""Files as scanners, converters and archives hand them over."""

import json
import shutil
import zlib
from fractions import Fraction

import av
import jpeg_ls
import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from PIL import Image
from pydicom.encaps import encapsulate
from pydicom.fileset import FileSet

from motionmodel.errors import InputError
from motionmodel.imaging import ForwardField, Grid, Volume
from motionmodel.io.annotations import read_rois
from motionmodel.io.images import Overrides, describe, read_field, read_series, write_field, write_volume
from motionmodel.io.inventory import inventory
from motionmodel.io.tables import read_trace
from motionmodel.workflows.reconstructing import read_exhales
from Testing.io.dicom_files import clock, image, item, save, values
from Testing.io.plain_itk import itk_write

RLE, JPEG_LS, DEFLATED_FRAMES = "1.2.840.10008.1.2.5", "1.2.840.10008.1.2.4.80", "1.2.840.10008.1.2.8.1"
PIXELS = np.random.default_rng(0).integers(0, 3000, (3, 16, 20)).astype(np.uint16)


def repack(path, syntax, frames):
    """By bytes, since pydicom writes only the transfer syntaxes that it knows."""
    dataset = pydicom.dcmread(path)
    dataset.PixelData = encapsulate(frames)
    dataset.file_meta.TransferSyntaxUID = stand_in = RLE if syntax == RLE else JPEG_LS
    dataset["PixelData"].is_undefined_length, dataset["PixelData"].VR = True, "OB"
    dataset.save_as(path)
    path.write_bytes(path.read_bytes().replace(stand_in.encode(), syntax.encode().ljust(len(stand_in), b"\0"), 1))
    return path


def by_itk(frame, folder, codec):
    itk_write(sitk.GetImageFromArray(frame), folder / "itk.dcm", True, compressor=codec)
    packed = pydicom.dcmread(folder / "itk.dcm")
    return packed.file_meta.TransferSyntaxUID, packed.PixelData[16 + int.from_bytes(packed.PixelData[4:8], "little") :]


@pytest.mark.parametrize("codec", ["JPEG", "JPEG2000", "JPEG-LS"])
def test_a_compressed_enhanced_cine_equals_the_plain_one(tmp_path, codec):
    groups = [
        item(
            FrameContentSequence=[item(FrameAcquisitionDateTime=f"20200101120000.{2 * n}")],
            PlanePositionSequence=[item(ImagePositionPatient=(1, 2, 3))],
            PixelValueTransformationSequence=[item(RescaleSlope=n + 1, RescaleIntercept=0)],
        )
        for n in range(3)
    ]
    kind = pydicom.uid.EnhancedMRImageStorage
    path = image(tmp_path / "a", PIXELS, None, SOPClassUID=kind, PerFrameFunctionalGroupsSequence=groups)
    if codec == "JPEG-LS":
        repack(path, JPEG_LS, [bytes(jpeg_ls.encode(frame)) for frame in PIXELS])
    else:
        syntaxes, frames = zip(*(by_itk(frame, tmp_path, codec) for frame in PIXELS), strict=True)
        repack(path, syntaxes[0], frames)
    series = read_series(path)
    assert np.array_equal([each.data[0] for each in series], PIXELS * np.arange(1, 4)[:, None, None])
    assert series.times_s.tolist() == [0, 0.2, 0.4]


def test_what_no_library_decodes_is_named_and_not_called_invalid(tmp_path):
    path = repack(image(tmp_path / "a", PIXELS[0]), "1.2.840.10008.1.2.4.92", [bytes(64)])
    with pytest.raises(InputError, match="compressed as JPEG 2000 Part 2") as refusal:
        read_series(path)
    assert "valid" not in refusal.value.cause


def literal_rle(data):
    runs = (data[start : start + 128] for start in range(0, len(data), 128))
    return np.uint32([1, 64, *[0] * 14]).tobytes() + b"".join(bytes([len(run) - 1]) + run for run in runs)


def bits(mask):
    return np.packbits(mask, bitorder="little").tobytes()


PACKINGS = {
    "RLE of bits": (RLE, lambda mask: literal_rle(bits(mask))),
    "RLE of bytes": (RLE, lambda mask: literal_rle(mask.tobytes())),
    "deflated": (DEFLATED_FRAMES, lambda mask: zlib.compress(bits(mask), wbits=-15)),
    "JPEG-LS": (JPEG_LS, lambda mask: bytes(jpeg_ls.encode(mask))),
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_packed_binary_segmentation(tmp_path, packing):
    masks = np.zeros((3, 31, 35), np.uint8)
    masks[:, 4:9, 6:20], masks[1, 30, 34] = 1, 1
    segment = [item(ReferencedSegmentNumber=1)]
    groups = [
        item(PlanePositionSequence=[item(ImagePositionPatient=(0, 0, 5 * n))], SegmentIdentificationSequence=segment)
        for n in range(3)
    ]
    given = {"Modality": "SEG", "SegmentationType": "BINARY", "BitsAllocated": 1, "BitsStored": 1, "HighBit": 0}
    given |= {"PerFrameFunctionalGroupsSequence": groups, "SegmentSequence": [item(SegmentNumber=1, SegmentLabel="a")]}
    syntax, pack = PACKINGS[packing]
    (roi,) = read_rois(repack(image(tmp_path / "seg", masks, **given), syntax, list(map(pack, masks))))
    assert np.array_equal(roi.mask.data, masks)


def cine(folder, **attributes):
    return [image(folder / f"IM{n}", n, AcquisitionTime=clock(n / 4), InstanceNumber=n, **attributes) for n in range(4)]


def test_a_zip_reads_as_its_folder_and_lists_all_that_it_holds(tmp_path):
    cine(tmp_path / "patient" / "cine")
    for depth in range(3):
        image(tmp_path / "patient" / "ct" / f"{depth}", 9, (0, 0, depth), 2, Modality="CT")
    save(tmp_path / "patient" / "dose", Modality="RTDOSE")
    Image.new("L", (4, 4)).save(tmp_path / "patient" / "screenshot.png")
    (tmp_path / "patient" / "belt.csv").write_text("time_s,depth\n0,1\n0.1,2\n")
    (tmp_path / "patient" / "README.txt").write_text("Exported")
    write_volume(tmp_path / "patient" / "mask.nii", Volume(np.uint8(PIXELS > 2000), Grid.build((20, 16, 3), 2.0)))
    path = shutil.make_archive(tmp_path / "export", "zip", tmp_path / "patient")
    items = inventory(path)
    assert [each.kind for each in items] == ["cine", "volume", "contours", "trace", "dose"]
    assert [each.kind for each in inventory(items[2].path)] == ["contours"]
    assert values(read_series(items[0].path, Overrides(series=items[0].series))) == [[0], [1], [2], [3]]
    assert read_trace(items[3].path).values.tolist() == [[1], [2]]


@pytest.mark.filterwarnings("ignore")
def test_a_dicomdir_reads_as_the_files_that_it_lists(tmp_path):
    disc = FileSet()
    for path in cine(tmp_path / "loose", StudyDate="20200101", StudyTime="10", StudyID="1"):
        disc.add(path)
    disc.write(tmp_path)
    image(tmp_path / "loose" / "other", 7, series=2)
    assert values(read_series(tmp_path / "DICOMDIR")) == [[0], [1], [2], [3]]
    next(tmp_path.glob("PT*/*/*/IM*")).unlink()
    with pytest.raises(InputError, match="1 file"):
        read_series(tmp_path / "DICOMDIR")


@pytest.mark.parametrize("content", [b"", bytes(900)])
def test_an_empty_dicom_file_is_not_passed_over(tmp_path, content):
    cine(tmp_path)[2].write_bytes(content)
    with pytest.raises(InputError, match="IM2 is empty"):
        read_series(tmp_path)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "mpeg4"), ("a.avi", "mjpeg")])
def test_a_video_is_a_cine_with_its_own_times_and_no_geometry(tmp_path, name, codec):
    with (tmp_path / name).open("wb") as file, av.open(file, "w", name[2:]) as video:
        stream = video.add_stream(codec, 20, width=48, height=32, pix_fmt="yuvj420p" if codec == "mjpeg" else "yuv420p")
        for n in (0, 1, 2, 4, 5):
            frame = av.VideoFrame.from_ndarray(np.full((32, 48, 3), 40 * n, np.uint8), "rgb24")
            frame.pts, frame.time_base = n, Fraction(1, 20)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())
    series = read_series(tmp_path / name)
    assert np.ravel(values(series)) == pytest.approx([0, 40, 80, 160, 200], abs=4)
    assert series.times_s == pytest.approx([0, 0.05, 0.1, 0.2, 0.25])
    assert (series[0].grid.size, series.source.missing) == ((48, 32, 1), {"spacing", "orientation"})
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-700])
    with pytest.raises(InputError, match=name):
        read_series(tmp_path / name)


@pytest.mark.parametrize(("suffix", "mode"), [("png", "I;16"), ("png", "RGB"), ("bmp", "L"), ("jpg", "L")])
def test_numbered_pictures_are_a_cine(tmp_path, suffix, mode):
    for n in range(12):
        Image.new(mode, (8, 6), (9 * n,) * 3 if mode == "RGB" else 9 * n).save(tmp_path / f"frame{n}.{suffix}")
    assert describe(read_series(tmp_path))["missing"] == ["spacing", "orientation", "timing"]
    series = read_series(tmp_path, Overrides(0.5, 0.1))
    assert np.ravel(values(series)) == pytest.approx(9 * np.arange(12), abs=1)


def nifti(path, kind, step, unit="sec"):
    affine = np.array([[0, 0, 4, 92], [-2, 0, 0, 112], [0, -1.5, 0, 134], [0, 0, 0, 1]])
    stored = kind(PIXELS.T[:, :, None], affine)
    stored.header.set_xyzt_units("mm", unit)
    stored.header["pixdim"][4] = step
    nibabel.save(stored, path)
    return read_series(path)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_nifti_2_reads_as_nifti_1_does(tmp_path, name):
    first, second = (nifti(tmp_path / name, kind, 250, "msec") for kind in (nibabel.Nifti1Image, nibabel.Nifti2Image))
    assert all(a.equals(b) for a, b in zip(first, second, strict=True))
    assert first.times_s.tolist() == second.times_s.tolist() == [0, 0.25, 0.5]


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize(("step", "unit"), [(0.0034, "sec"), (15, "msec"), (167, "sec")])
def test_a_nifti_time_step_that_is_the_tr_or_in_the_wrong_unit_is_not_used(tmp_path, kind, step, unit):
    assert nifti(tmp_path / "a.nii", kind, step, unit).times_s is None


def test_a_nifti_field_is_a_displacement_in_ras(tmp_path):
    vectors = np.broadcast_to(np.float32([1, 2, 3]), (2, 3, 4, 3))
    write_field(tmp_path / "u.nii.gz", ForwardField(vectors, Grid.build((4, 3, 2), 2.0)))
    stored = nibabel.load(tmp_path / "u.nii.gz")
    assert (stored.header["intent_code"], stored.get_fdata()[0, 0, 0, 0].tolist()) == (1006, [-1, -2, 3])
    assert np.array_equal(read_field(tmp_path / "u.nii.gz").vectors, vectors)


@pytest.mark.parametrize("sign", ["Kinds = domain domain list", "Seq_Frame0001_ImageStatus = OK"])
def test_a_plus_recording_without_stamps_is_a_cine(tmp_path, sign):
    header = (
        f"NDims = 3\nDimSize = 20 16 3\nBinaryData = True\nElementType = MET_USHORT\n{sign}\nElementDataFile = LOCAL\n"
    )
    (tmp_path / "a.igs.mha").write_bytes(header.encode() + PIXELS.tobytes())
    facts = describe(read_series(tmp_path / "a.igs.mha"))
    assert (facts["kind"], facts["frames"], facts["missing"]) == ("cine", 3, ["spacing", "orientation", "timing"])


@pytest.mark.parametrize(("sign", "inhale"), [(1, "up"), (-1, "down")])
def test_a_varian_trace_is_its_amplitude_in_mm(tmp_path, cli, sign, inhale):
    phases = np.arange(200) * 0.07 % (2 * np.pi)
    rows = [f"{sign * np.cos(p):.4f},{p:.4f},{9000 + 40 * n},0,1,{'Z' * (n == 0)},0" for n, p in enumerate(phases)]
    layout = "Data_layout=amplitude,phase,timestamp,validflag,ttlin,mark,ttlout"
    lines = ["[Header]", layout, "Patient_ID=Müller", "Scale_factor=10.0", "[Data]", *rows, "0.1,2"]
    (tmp_path / "a.vxp").write_text("\r\n".join(lines), "cp1252", newline="")
    trace = read_trace(tmp_path / "a.vxp")
    assert (trace.names, trace.inhale) == (("amplitude_mm",), inhale)
    assert trace.values[:, 0] == pytest.approx(10 * sign * np.cos(phases), abs=1e-3)
    assert trace.times_s == pytest.approx(9 + 0.04 * np.arange(200))
    assert json.loads(cli("info", tmp_path / "a.vxp", "--json"))["kind"] == "trace"


def test_a_dicom_waveform_gives_its_respiratory_channel(tmp_path):
    def waveform(modality, *labels):
        channels = [item(ChannelLabel=label, ChannelSensitivity=0.5, WaveformBitsStored=16) for label in labels]
        group = item(NumberOfWaveformChannels=2, NumberOfWaveformSamples=3, SamplingFrequency=25)
        group.update(
            item(ChannelDefinitionSequence=channels, WaveformBitsAllocated=16, WaveformSampleInterpretation="SS")
        )
        group.add_new("WaveformData", "OW", np.int16([9, 2, 9, -4, 9, 6]).tobytes())
        return save(
            tmp_path / "w", Modality=modality, WaveformSequence=[group], SOPClassUID="1.2.840.10008.5.1.4.1.1.9.6.1"
        )

    trace = read_trace(waveform("HD", "II", "Respiration"))
    assert (trace.times_s.tolist(), trace.values.tolist()) == ([0, 0.04, 0.08], [[1], [-2], [3]])
    with pytest.raises(InputError, match="waveform with no respiratory channel"):
        read_trace(waveform("ECG", "I", "II"))


def test_an_empty_column_marks_no_end_exhale(tmp_path):
    (tmp_path / "a.csv").write_text("position,frame,end_exhale\n0,0,\n0,1,\n")
    with pytest.raises(InputError, match="marks no end-exhale"):
        read_exhales(tmp_path / "a.csv")


def test_a_palette_is_applied(tmp_path):
    given = {"PhotometricInterpretation": "PALETTE COLOR", "Modality": "US"}
    dataset = pydicom.dcmread(image(tmp_path / "a", np.uint8([[0, 1, 200, 255]] * 2), **given))
    for colour in ("Red", "Green", "Blue"):
        dataset.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [256, 0, 16])
        dataset.add_new(
            f"{colour}PaletteColorLookupTableData", "OW", (257 * np.arange(256, dtype="<u2"))[::-1].tobytes()
        )
    dataset.save_as(tmp_path / "a")
    line = read_series(tmp_path / "a")[0].data[0, 0]
    assert line / line.max() == pytest.approx(np.array([255, 254, 55, 0]) / 255)
