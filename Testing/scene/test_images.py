import zipfile

import numpy as np
import pytest
import slicer
import slicer.util
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from motionmodel.errors import InputError
from motionmodel.imaging import BackwardField, Grid, Roi, Series, Source, Volume
from motionmodel.scene.annotations import marks
from motionmodel.scene.nodes import storage
from motionmodel.scene.nodes.fields import FieldTransform
from motionmodel.scene.nodes.images import add_series, add_volume, browser_of, read_series, read_volume
from motionmodel.scene.nodes.lifetime import add_node
from Testing.scene.studies import RAS

_ANGLES = st.tuples(*[st.floats(-3, 3)] * 3)
_in_one_scene = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=12)


def oblique(angles, mirrored):
    direction = Rotation.from_rotvec(angles).as_matrix() * (1, 1, -1 if mirrored else 1)
    return Grid.build((5, 4, 3), (1.5, 2, 4), (10, -20, 30), direction)


def frames(count, grid=None):
    grid = grid or Grid.build((6, 4, 1))
    return [Volume(np.full(grid.shape, n, np.int16), grid) for n in range(count)]


def shifted_by(ras):
    matrix, node = np.eye(4), add_node("LinearTransform")
    matrix[:3, 3] = ras
    slicer.util.updateTransformMatrixFromArray(node, matrix)
    return node


@_in_one_scene
@given(_ANGLES, st.booleans())
def test_slicer_puts_each_voxel_where_our_grid_does(scene, angles, mirrored):
    grid = oblique(angles, mirrored)
    node = add_volume(Volume(np.arange(60.0).reshape(grid.shape), grid), "image")
    to_ras = slicer.util.vtkMatrixFromArray(np.eye(4))
    node.GetIJKToRASMatrix(to_ras)
    assert np.allclose(to_ras.MultiplyPoint((4, 1, 2, 1))[:3], grid.to_world((4, 1, 2)) * RAS, atol=1e-4)
    assert node.GetImageData().GetScalarComponentAsDouble(4, 1, 2, 0) == 49
    assert read_volume(node).grid.matches(grid)


@_in_one_scene
@given(_ANGLES, st.booleans())
def test_slicer_reads_a_field_as_we_do(scene, angles, mirrored):
    grid, transform = oblique(angles, mirrored), FieldTransform(add_node("Transform"))
    for seed in (0, 1):
        field = BackwardField(np.random.default_rng(seed).normal(size=(*grid.shape, 3)).astype(np.float32), grid)
        transform.set(field)
        point = grid.to_world((1.3, 2.2, 0.6))
        moved = transform.node.GetTransformFromParent().TransformPoint(point * RAS)
        assert np.allclose(moved, field.map(point) * RAS, atol=1e-3)


def test_parent_transforms_place_images_landmarks_and_contours(scene):
    grid = oblique((0.3, 0.2, 1.0), False)
    roi = Roi("box", Volume(np.ones(grid.shape, np.uint8), grid))
    image, points, contours = add_series(Series(frames(2, grid)), "4D"), marks.add_landmarks(), marks.add_segmentation()
    points.AddControlPoint((1, 2, 3))
    marks.add_segment(contours, roi)
    inner, outer = shifted_by((5, 0, 0)), shifted_by((0, 7, 9))
    inner.SetAndObserveTransformNodeID(outer.GetID())
    for node in (image, points, contours):
        node.SetAndObserveTransformNodeID(inner.GetID())
    assert np.allclose(read_series(image).images[1].grid.origin, grid.origin + np.array((-5, -7, 9)))
    assert marks.read_marks(points)[0].position == (-6, -9, 12)
    assert np.allclose(
        marks.read_roi(contours, marks.read_segments(contours)[0]).centroid, grid.centre + np.array((-5, -7, 9))
    )


def test_a_transform_sequence_places_each_frame(scene):
    cine, poses = add_series(Series(frames(3), np.array([0, 0.5, 1])), "probe"), add_node("Sequence")
    for time in (0, 0.5, 1):
        poses.SetDataNodeAtValue(shifted_by((0, 0, 10 * time)), str(time))
    browser_of(cine).AddSynchronizedSequenceNode(poses)
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser_of(cine))
    cine.SetAndObserveTransformNodeID(browser_of(cine).GetProxyNode(poses).GetID())
    assert [image.grid.origin[2] for image in read_series(cine).images] == [0, 5, 10]


def test_a_deformable_parent_is_refused_by_name(scene):
    grid, warp = oblique((0, 0, 0), False), FieldTransform(add_node("Transform", "warp"))
    warp.set(BackwardField(np.ones((*grid.shape, 3), np.float32), grid))
    node = add_volume(frames(1, grid)[0], "planning CT")
    node.SetAndObserveTransformNodeID(warp.node.GetID())
    with pytest.raises(InputError, match=r"planning CT.*warp.*Harden"):
        read_volume(node)


@pytest.mark.parametrize(
    ("values", "unit", "times"),
    [("012", "s", None), (("100", "350", "600"), "ms", [0, 0.25, 0.5]), (("0.0", "0.2", "0.5"), "frame", None)],
)
def test_the_times_of_slicers_own_sequences_are_never_guessed(scene, values, unit, times):
    sequence, browser = add_node("Sequence"), add_node("SequenceBrowser")
    sequence.SetIndexUnit(unit)
    for value, frame in zip(values, frames(3), strict=True):
        sequence.SetDataNodeAtValue(add_volume(frame, "frame"), value)
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    found = read_series(browser.GetProxyNode(sequence)).times_s
    assert found is None if times is None else np.allclose(found, times)


def test_a_slice_stored_along_its_first_axis_is_a_frame(scene):
    grid = Grid.build((1, 4, 3), (6, 1, 2), (10, 20, 30))
    original = Volume(np.arange(12.0).reshape(grid.shape), grid)
    frame = read_volume(add_volume(original, "slice"))
    assert (frame.grid.is_slice, frame.grid.plane) == (True, "sagittal")
    assert np.array_equal(frame.sample(grid.points()), original.data)


def test_a_series_is_one_volume_to_choose_from(scene):
    cine = add_series(Series(frames(3)), "cine")
    assert slicer.util.getNodesByClass("vtkMRMLVolumeNode") == [cine]


def test_a_saved_scene_compresses_only_the_images_that_shrink(application, tmp_path):
    grid = Grid.build((40, 40, 4))
    noise = np.random.default_rng(0).normal(size=grid.shape).astype(np.float32)
    for name, voxels in (("noise", noise), ("plain", 0 * noise)):
        add_series(Series([Volume(voxels, grid)] * 2), name)
    application.save_scene(tmp_path / "scene.mrb")
    with zipfile.ZipFile(tmp_path / "scene.mrb") as archive:
        assert b"encoding: raw" in archive.read("scene/Data/noise frames.seq.nrrd")
        assert b"encoding: gzip" in archive.read("scene/Data/plain frames.seq.nrrd")
    application.open_scene(tmp_path / "scene.mrb")
    assert np.array_equal(read_series(application.scene.GetFirstNodeByName("noise")).images[1].data, noise)


def test_a_saved_scene_keeps_frames_that_share_a_time_and_what_is_known_of_them(application, tmp_path):
    source, times = Source("x", "US", "ab12", None, frozenset({"orientation"})), np.array([0, 1e-6, 1, 1 + 1e-6])
    add_series(Series([Volume(f.data, f.grid, source) for f in frames(4)], times), "cine")
    arrays = {"half": np.float16([[1.5, -2]]), "none": np.empty((0, 3)), "flags": np.array([True, False])}
    storage.store("kept", arrays, {"text": '"<é>&;%'})
    application.save_scene(tmp_path / "scene.mrb")
    application.open_scene(tmp_path / "scene.mrb")

    cine = read_series(application.scene.GetFirstNodeByName("cine"))
    assert [image.data.max() for image in cine.images] == [0, 1, 2, 3]
    assert np.array_equal(cine.times_s, times)
    assert cine.source == Source("cine", "US", "ab12", None, frozenset({"orientation"}))
    restored, description = storage.restore(application.scene.GetFirstNodeByName("kept"))
    assert description == {"text": '"<é>&;%'}
    for key, array in arrays.items():
        np.testing.assert_array_equal(restored[key], array, strict=True)
