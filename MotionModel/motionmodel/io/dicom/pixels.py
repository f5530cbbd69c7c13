"""The pixels of a DICOM file, however they are packed."""

import io
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pydicom
from pydicom import encaps, uid
from pydicom.dataset import Dataset

from motionmodel.errors import InputError
from motionmodel.io.dicom.frames import DicomFile, parsing_dicom, text
from motionmodel.io.dicom.mosaic import untiled
from motionmodel.io.itk_paths import itk_path
from motionmodel.io.lazy_series import grey

_DEFLATED_FRAMES = "1.2.840.10008.1.2.8.1"
_VIDEO = "1.2.840.10008.1.2.4.10"
"""How the UIDs of MPEG-2, H.264 and HEVC begin."""
_RLE_HEADER_BYTES = 64
_PIXEL_GROUPS = (0x0028, 0x7FE0)
_UNDECODED = (RuntimeError, ValueError, OSError, zlib.error, NotImplementedError, StopIteration)


def read_pixels(file: DicomFile) -> np.ndarray:
    """The stored values of every frame, as grey (frames, rows, columns).

    Plain pixels are read directly: pydicom would parse the header again, and hold two copies of a long clip.
    """
    with parsing_dicom(file.path):
        if file.offset is None:
            stored = decoded(file.path, pydicom.dcmread(file.path, force=True))
            if not file.colour.startswith("MONOCHROME"):
                return stored  # A palette's colours can have more bits than the pixels that index it.
        else:
            stored = np.fromfile(file.path, file.dtype, int(np.prod(file.shape)), offset=file.offset)
        stored = np.require(stored.reshape(file.shape), file.dtype.newbyteorder("="), "W")
    if file.dtype.kind != "f" and (unused := 8 * file.dtype.itemsize - file.bits) > 0:
        stored <<= unused  # The unused bits can hold overlays, and must take the sign.
        stored >>= unused
    if file.padding:
        _fill_padding(stored, *file.padding)
    if file.colour == "MONOCHROME1":
        stored = (2**file.bits - 1) - stored if file.dtype.kind == "u" else -1 - stored
    return untiled(stored, file.mosaic) if file.mosaic else stored


def _fill_padding(stored: np.ndarray, low: int, high: int) -> None:
    """With the lowest other value. Padding that lies among the others is not valid, and may well be tissue."""
    padded = (low <= stored) & (stored <= high)
    if padded.any() and len(others := stored[~padded]) and not others.min() < low <= high < others.max():
        stored[padded] = others.min()


def decoded(path: Path, dataset: Dataset) -> np.ndarray:
    """Grey (frames, rows, columns). What pydicom's plug-ins lack, such as lossless JPEG, ITK carries."""
    shape = (int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)
    syntax = uid.UID(text(dataset.file_meta, "TransferSyntaxUID") or uid.ImplicitVRLittleEndian)
    dataset.file_meta.TransferSyntaxUID = syntax
    if syntax.startswith(_VIDEO):
        decoders = [_video]
    elif syntax == _DEFLATED_FRAMES or (syntax == uid.RLELossless and dataset.BitsAllocated == 1):
        decoders = [_packed_frames]
    else:
        is_grey = text(dataset, "PhotometricInterpretation").startswith("MONOCHROME")
        decoders = [_by_pydicom, _by_itk] if is_grey else [_by_itk]
    for decoder in decoders:
        with suppress(*_UNDECODED):
            array = decoder(dataset).reshape(*shape, -1)
            return grey(array) if array.shape[-1] > 1 else array[..., 0]
    raise InputError(
        f"{path} is DICOM whose pixels are compressed as {syntax.name}, and no library here could decode them.",
        "export it uncompressed",
    )


def _by_pydicom(dataset: Dataset) -> np.ndarray:
    if dataset.BitsAllocated == 1 and dataset["PixelData"].is_undefined_length:
        dataset.BitsAllocated = 8  # JPEG's decoders give a byte for each bit.
    return dataset.pixel_array


def _by_itk(dataset: Dataset) -> np.ndarray:
    """From a copy that holds only pixels. ITK would rescale them, and refuses frames that all lie in one place."""
    import SimpleITK as sitk

    bare = pydicom.FileDataset("", {}, bytes(128), dataset.file_meta)
    bare.update({tag: dataset[tag] for tag in dataset.keys() if tag.group in _PIXEL_GROUPS})  # noqa: SIM118
    for keyword in ("RescaleSlope", "RescaleIntercept", "PixelSpacing", "FrameIncrementPointer"):
        bare.pop(keyword, None)
    if bare.PhotometricInterpretation == "MONOCHROME1":
        bare.PhotometricInterpretation = "MONOCHROME2"
    bare.SOPClassUID = bare.file_meta.MediaStorageSOPClassUID = uid.UltrasoundMultiFrameImageStorage
    bare.SOPInstanceUID = bare.file_meta.MediaStorageSOPInstanceUID = uid.UID("1.2")
    syntax = dataset.file_meta.TransferSyntaxUID
    bare.is_implicit_VR, bare.is_little_endian = syntax.is_implicit_VR, syntax.is_little_endian
    with tempfile.TemporaryDirectory() as folder:
        bare.save_as(copy := Path(folder, "pixels.dcm"))
        with itk_path(copy) as name:
            return sitk.GetArrayFromImage(sitk.ReadImage(name, imageIO="GDCMImageIO"))


def _fragments(dataset: Dataset) -> list[bytes]:
    stream = io.BytesIO(dataset.PixelData)
    stream.seek(8 + int.from_bytes(dataset.PixelData[4:8], "little"))  # Past the table of offsets.
    if hasattr(encaps, "generate_fragments"):
        return list(encaps.generate_fragments(stream))
    return encaps.decode_data_sequence(dataset.PixelData)  # pydicom 2


def _packed_frames(dataset: Dataset) -> np.ndarray:
    """Deflated frames, and RLE of single bits, which pydicom 3.0 lacks. Each frame is one fragment."""
    from PIL import Image

    count, frames = dataset.Rows * dataset.Columns * dataset.SamplesPerPixel, []
    size = (count * dataset.BitsAllocated + 7) // 8
    for fragment in _fragments(dataset):
        if dataset.file_meta.TransferSyntaxUID == _DEFLATED_FRAMES:
            frames.append(zlib.decompressobj(-zlib.MAX_WBITS).decompress(fragment, size))
            continue
        try:  # Some writers pack a byte for each pixel.
            bits = Image.frombytes("L", (count, 1), fragment[_RLE_HEADER_BYTES:], "packbits", "L")
            frames.append(np.packbits(np.asarray(bits) > 0, bitorder="little").tobytes())
        except ValueError:
            frames.append(Image.frombytes("L", (size, 1), fragment[_RLE_HEADER_BYTES:], "packbits", "L").tobytes())
    data = np.frombuffer(b"".join(frames), np.uint8).reshape(len(frames), size)
    if dataset.BitsAllocated == 1:
        return np.unpackbits(data, axis=1, count=count, bitorder="little")
    return data.view(f"<u{dataset.BitsAllocated // 8}")


def _video(dataset: Dataset) -> np.ndarray:
    from motionmodel.io.picture_files import video_frames

    return np.stack(list(video_frames(io.BytesIO(b"".join(_fragments(dataset))))))


def rescaled(stored: np.ndarray, rescale: tuple[float, float]) -> np.ndarray:
    """Real-world values: int16 where they fit it exactly, and otherwise float32."""
    slope, intercept = rescale
    if rescale == (1, 0):
        return stored
    values = stored * np.float32(slope) + np.float32(intercept)
    fits = slope % 1 == 0 and intercept % 1 == 0 and stored.dtype.kind != "f" and np.abs(values).max() < 2**15
    return values.astype(np.int16 if fits else np.float32, copy=False)
