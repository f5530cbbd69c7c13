from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import detrend
from scipy.spatial.transform import Rotation

from motionmodel.imaging import Grid, Series, Volume
from motionmodel.reconstruction import Volumes, find_breathing, reconstruct
from motionmodel.reconstruction.diaphragm import Diaphragm
from motionmodel.reconstruction.graph import Vertices, motion_weights, shortest_path, sort_by_graph
from motionmodel.reconstruction.manifold import wave_kernel_signatures
from motionmodel.reconstruction.quality import measure
from motionmodel.reconstruction.showing import cross_plane, cut_count
from motionmodel.reconstruction.slab import slab_of
from motionmodel.reconstruction.sorting import as_acquired
from motionmodel.reconstruction.stacking import sorted_slices
from Testing.reconstruction.scans import even_breaths, slid

seeds = st.integers(0, 10_000)


@given(seeds, st.booleans())
def test_slices_in_any_order_and_tilt_are_stacked_where_they_were_acquired(seed, left_handed):
    rng = np.random.default_rng(seed)
    axes = Rotation.random(random_state=seed).as_matrix() * (1, 1, -1 if left_handed else 1)
    first = Grid.build((16, 18, 1), (1.5, 2.0, 4.0), rng.normal(0, 50, 3), axes)
    places = rng.permutation([0, 1, 2, 4, 5])
    images = [Volume(np.full(first.shape, 10.0 * k), first.cropped((0, 0, k), first.size)) for k in places]
    slab = slab_of(Series([image for image in images for _ in range(8)], np.arange(40.0)))
    volume = Volume(slab.stacked([position.frames[0] for position in slab.positions]), slab.grid)
    assert volume.sample(first.to_world([(3, 4, k) for k in range(6)])) == pytest.approx(10 * np.arange(6), abs=1e-3)
    assert [places[position.number] for position in slab.positions] == [0, 1, 2, 4, 5]
    cut = cross_plane(volume, int(rng.integers(cut_count(slab.grid))))
    assert volume.sample(cut.grid.points()) == pytest.approx(cut.data, abs=0.01)


@given(seeds)
def test_the_shortest_path_is_the_cheapest_of_all(seed):
    rng = np.random.default_rng(seed)
    edges, tolls = rng.random((3, 4, 4)), rng.random((3, 4))

    def cost(path):
        return sum(edges[n, (2, *path)[n], path[n]] + tolls[n, path[n]] for n in range(3))

    assert tuple(shortest_path(2, list(edges), list(tolls))) == min(product(range(4), repeat=3), key=cost)


def test_edge_weights_follow_the_equations_and_wrap_the_phase():
    def vertex(phase=0.95, amplitude=8.0, height=0.2, descents=(1.0, 2.0, np.nan)):
        return Vertices(*(np.array([x]) for x in (phase, amplitude, height, 0.0, 1.0, 20.0, descents)))

    others = vertex(phase=0.05), vertex(amplitude=9.0), vertex(height=0.7), vertex(descents=(2.0, 5.0, 9.0))
    weights = [motion_weights(vertex(), other)[0, 0] for other in others]
    assert weights == pytest.approx([0.1505, 0.6321, 0.2212, 2.0], abs=1e-4)


def test_wave_kernel_signatures_go_with_the_vertices():
    rng = np.random.default_rng(0)
    points, order = rng.random(12), rng.permutation(12)
    graph = np.exp(-((points[:, None] - points) ** 2) / 0.1)
    signatures = wave_kernel_signatures(graph)
    assert wave_kernel_signatures(graph[order][:, order]) == pytest.approx(signatures[order], abs=1e-6)
    assert np.ptp(signatures, axis=0).min() > 0.1


@pytest.fixture(scope="module")
def even():
    return find_breathing(slid(even_breaths()).series)


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (900, -1000)])
def test_the_diaphragm_is_followed_at_any_brightness(gain, offset):
    series = slid(even_breaths(2)).series
    images = [Volume(gain * image.data + offset, image.grid) for image in series.images]
    position = slab_of(Series(images, series.times_s)).positions[0]
    diaphragm = Diaphragm(position)
    heights = diaphragm.heights_mm(position.frames, in_time=True)[:, diaphragm.columns].mean(axis=1)
    assert diaphragm.columns.sum() > 20
    assert heights[0] - heights == pytest.approx(even_breaths(2)[0], abs=0.7)


def test_the_image_weight_cannot_suppress_the_motion(even, monkeypatch):
    monkeypatch.setattr("motionmodel.reconstruction.graph._IMAGE_WEIGHT", 1e4)
    frames = sort_by_graph(even, Volumes(), lambda *_: None).frames
    assert np.ptp(even.of_frames(even.depths_mm, frames), axis=0).min() > 5


def test_every_quality_metric_sees_one_wrong_slice_in_each_volume(even):
    good = reconstruct(even, volumes=Volumes("continuous"))
    frames = good.sorting.frames.copy()
    frames[:, 2] = np.random.default_rng(0).permutation(frames[:, 2])
    shuffled = as_acquired(frames, good.sorting.times_s)
    sound, spoilt = good.quality, measure(even, shuffled, sorted_slices(even, shuffled), periodic=False)
    assert sound.cycles == pytest.approx(len(frames) / 15.3, abs=0.1)
    truth = even.of_frames(even_breaths()[[p.number for p in even.slab.positions]].ravel(), good.sorting.frames)
    assert sound.amplitudes_mm == pytest.approx(np.ptp(detrend(truth, axis=0), axis=0), abs=0.7)
    assert spoilt.factors.mean() < 0.9 < sound.factors.min()
    assert spoilt.diaphragm_variance_mm2 > 10 * sound.diaphragm_variance_mm2
    for name in ("slice_difference", "roughness_mm", "discrepancy_mm"):
        assert getattr(spoilt, name) > 1.5 * getattr(sound, name)
