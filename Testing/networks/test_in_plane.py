from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch.utils.data import default_collate

from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Landmarks, Series, Volume
from motionmodel.io.images import write_series
from motionmodel.methods.cine import track
from motionmodel.networks import base
from motionmodel.networks.catalogue import weights_file
from motionmodel.networks.cine_inputs import SquareView
from motionmodel.networks.in_plane import CELL, composed, field_between, flow_cues, resized
from motionmodel.networks.losses import warp
from motionmodel.training.cine_samples import cine_sample
from motionmodel.training.cohort import phantom_subject
from motionmodel.training.curves import CURVES_FILE, read_curves
from motionmodel.training.jobs import train_on
from motionmodel.training.recipe import recipe_for
from motionmodel.training.subjects import store_cine

SHIPPED = ("msed-st", "msed-st-one-shot", "transformer-2d")
PLANE = Grid.build((60, 70, 1), (3.0, 2.5, 5.0), (10, -80, 90), ((0, 0, -1), (1, 0, 0), (0, -1, 0)))
TEXTURE = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(70, 60)), 2.0, mode="wrap")


def descent_mm(times_s):
    return 7 * (1 - np.cos(2 * np.pi * times_s / 3.5))


def sliding_cine(seconds, rate_hz=5.0):
    """A sagittal texture that descends by ``descent_mm``."""
    times = np.arange(0, seconds, 1 / rate_hz)
    frames = [ndimage.shift(TEXTURE, (shift / 2.5, 0), mode="grid-wrap") for shift in descent_mm(times)]
    return Series([Volume(frame[None].astype(np.float32), PLANE) for frame in frames], times)


@pytest.fixture(scope="module")
def cine_subject(tmp_path_factory):
    return store_cine(tmp_path_factory.mktemp("cache") / "cine", sliding_cine(24))


@pytest.fixture(scope="module")
def phantom(tmp_path_factory):
    return phantom_subject(0, "mri", tmp_path_factory.mktemp("cache"))


@pytest.mark.parametrize("axes", [((0, 1, 0), (0, 0, -1), (1, 0, 0)), ((0, 0, -1), (-1, 0, 0), (0, 1, 0))])
def test_a_square_view_has_the_head_up_and_its_pixels_where_its_grid_says(axes):
    plane = Grid.build((60, 90, 1), (2.0, 1.5, 5.0), 0.0, np.array(axes).T)
    spot = plane.to_world((15, 60, 0))
    view = SquareView(plane, 32)
    image = view(np.exp(-((plane.points()[0] - spot) ** 2).sum(axis=-1) / 30))
    row, column = np.unravel_index(image.argmax(), image.shape)
    assert np.linalg.norm(view.grid.to_world((column, row, 0)) - spot) < 3
    assert np.allclose(view.grid.direction[:, 1], (0, 0, 1))


def test_flow_cues_measure_a_shift_in_either_contrast():
    frames = np.array([TEXTURE, ndimage.shift(TEXTURE, (-0.6, 0.3), mode="grid-wrap")])[:, :64] / TEXTURE.std()
    cues = flow_cues(torch.tensor(np.array([frames, -frames]), dtype=torch.float32))
    assert torch.equal(cues[0], cues[1])
    assert np.allclose(cues[0, 0, :2].mean((1, 2)) / 2, (-0.3, 0.6), rtol=0.35)


def test_composed_steps_equal_a_cascade_of_warps_and_can_be_taken_apart():
    torch.manual_seed(0)
    slopes = torch.randn(1, 2, 2, 3, 1, 1).mul(3)
    ramp = torch.linspace(-1, 1, 64 // CELL)
    increments = slopes[:, :, :, 0] + slopes[:, :, :, 1] * ramp + slopes[:, :, :, 2] * ramp[:, None]
    places = torch.stack(torch.meshgrid(torch.arange(64.0), torch.arange(64.0), indexing="xy"))[None]
    first, second = resized(increments, 64).unbind(1)
    fields = composed(increments, 64)
    cascade = warp(warp(places, first), second) - places
    assert torch.allclose(resized(fields, 64)[:, 1, :, 20:-20, 20:-20], cascade[..., 20:-20, 20:-20], atol=0.1)
    assert (field_between(fields[:, 1:], fields[:, :1]) - increments[:, 1:])[..., 5:-5, 5:-5].abs().max() < 0.1


@pytest.mark.parametrize("source", ["cine_subject", "phantom"])
def test_a_sample_s_fields_turn_its_present_into_its_future_however_it_was_varied(source, request):
    subject, network = request.getfixturevalue(source), base.build("msed-st")
    batch = default_collate([cine_sample(subject, network.config, np.random.default_rng(n)) for n in range(24)])
    present, fields = batch["frames"][:, -1:], field_between(batch["registered"][:, 1:], batch["registered"][:, :1])
    moved, held = (
        (images - batch["future"]).square().mean((1, 2, 3)) for images in (network.warped(present, fields), present)
    )
    assert (moved < 1.02 * held).all()
    assert moved.mean() < 0.6 * held.mean()


@pytest.mark.parametrize("method", ["msed-st", "transformer-2d", "classification"])
def test_a_network_learns_from_the_start_of_one_cine(method, tmp_path, cli):
    write_series(tmp_path / "cine.seq.nrrd", sliding_cine(20))
    recipe = "steps = 80\nbatch = 6\nlearning_rate = 0.005\nchecked_samples = 16\n[network]\npixels = 32\n"
    (tmp_path / "recipe.toml").write_text(recipe)
    cli(
        "train",
        tmp_path / "cine.seq.nrrd",
        "--method",
        method,
        "--recipe",
        tmp_path / "recipe.toml",
        "--out",
        tmp_path / "out",
    )
    last = read_curves(tmp_path / "out" / CURVES_FILE)[-1]
    assert last.error_mm < 0.7 * last.unmoved_mm


def test_feature_fusion_learns(phantom, tmp_path):
    torch.manual_seed(0)
    network = base.build("feature-fusion", changes={"grid": [16, 16, 16], "pixels": 32, "pixel_mm": 8.0})
    recipe = recipe_for("feature-fusion", {"steps": 60, "batch": 4, "learning_rate": 0.01, "checked_samples": 24})
    last = train_on(network, [phantom], [phantom], recipe, tmp_path)[-1]
    assert last.error_mm < 0.9 * last.unmoved_mm


@pytest.mark.parametrize("method", ["msed-st", "transformer-2d", "classification"])
def test_the_thesis_s_configuration_trains_all_its_layers_from_the_frames_alone(method, cine_subject):
    network = base.build(method, "paper", {"pixels": 32})
    samples = [cine_sample(cine_subject, network.config, np.random.default_rng(n)) | {"seed": n} for n in range(2)]
    network.losses(default_collate(samples), "training")["loss"].backward()
    assert not network.config.flow_cues
    assert all(parameter.grad.abs().max() > 0 for parameter in network.parameters())


@pytest.mark.parametrize(("bins", "ratio"), [("adaptive", 2.88), ("uniform", 2.0)])
def test_classes_cover_the_motion_that_was_seen(bins, ratio):
    """A Gaussian's extremes, its 0.2 and 99.8 percentiles, are 2.88 deviations out."""
    torch.manual_seed(0)
    network, increments = base.build("classification", changes={"bins": bins}), torch.randn(8, 3, 2, 32, 32)
    network.learn_bins(increments)
    assert network.centres[4] / network.centres[3] == pytest.approx(ratio, rel=0.06)
    classes = network.classes(increments)
    assert len(classes.unique()) == 25
    assert (network.motion(classes) - increments).abs().mean() < 0.35


@pytest.mark.parametrize("method", SHIPPED)
@pytest.mark.parametrize("rate_hz", [2.5, 7.5])
def test_shipped_weights_forecast_better_than_holding_still_at_any_frame_rate(method, rate_hz):
    cine, start = sliding_cine(6, rate_hz), PLANE.centre
    result = track(cine, None, Landmarks(("middle",), start[None]), horizons_ms=[400], method=method)
    later, scored = descent_mm(cine.times_s + 0.4), cine.times_s > 1.5
    errors = np.linalg.norm(result.trajectories(400).positions[:, 0] - start + np.outer(later, (0, 0, 1)), axis=1)
    assert errors[scored].mean() < 0.6 * np.abs(later - descent_mm(cine.times_s))[scored].mean()
    assert weights_file(method).stat().st_size < 5e6
    assert base.load_method(method).record["data"] == "phantoms"


@pytest.mark.parametrize("method", SHIPPED)
def test_shipped_weights_leave_a_held_breath_still(method):
    first, rng = sliding_cine(0.1).images[0], np.random.default_rng(0)
    images = [replace(first, data=first.data + rng.normal(0, 0.01, first.data.shape)) for _ in range(8)]
    marks = Landmarks(("middle",), PLANE.centre[None])
    result = track(Series(images, 0.3 * np.arange(8)), None, marks, horizons_ms=[333], method=method)
    assert np.linalg.norm(result.trajectories(333).positions - PLANE.centre, axis=-1).max() < 1.0


def test_a_method_without_shipped_weights_says_to_train():
    with pytest.raises(InputError, match=r"Make some with `workflows.train`, or pass yours as `weights`"):
        track(sliding_cine(1), method="classification")


def test_a_cine_too_short_to_learn_from_is_refused(tmp_path, cli):
    write_series(tmp_path / "cine.seq.nrrd", sliding_cine(2))
    said = cli("train", tmp_path / "cine.seq.nrrd", "--method", "msed-st", "--out", tmp_path / "out", status=2)
    assert "Give longer cines" in " ".join(said.split())
