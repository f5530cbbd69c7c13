import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from motionmodel import workflows
from motionmodel.errors import InputError
from motionmodel.imaging import Grid, Series, Source, Volume
from motionmodel.io.images import write_series, write_volume
from motionmodel.networks import base
from motionmodel.networks.catalogue import read_weights
from motionmodel.networks.inputs import points_of
from motionmodel.training import cohort
from motionmodel.training.augmentation import VariedBreathing
from motionmodel.training.checkpoint import Checkpoint
from motionmodel.training.cine_samples import cine_sample
from motionmodel.training.curves import Point, read_curves
from motionmodel.training.jobs import train, train_on
from motionmodel.training.recipe import read_recipe, recipe_for
from motionmodel.workflows.messages import Message, decode, encode
from Testing.training.cohorts import DEPTHS_MM, GRID, TINY, block_subject, sliding_block

RECIPE = """
steps = 20
batch = 4
check_every = 3
checked_samples = 4

[network]
grid = [16, 16, 16]
pixels = 32
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Two subjects' files, a recipe, and an uninterrupted training of the autoencoder on them in ``whole``."""
    folder = tmp_path_factory.mktemp("study")
    write_series(folder / "subjects/Jane Doe.seq.nrrd", sliding_block(0))
    for name, volume in zip(("exhale", "inhale"), sliding_block(1).images[::3], strict=True):
        write_volume(folder / f"subjects/second/{name}.nrrd", volume)
    (folder / "subjects/notes.txt").write_text("Not a subject.")
    (folder / "recipe.toml").write_text(RECIPE)
    recipe = read_recipe("autoencoder", folder / "recipe.toml")
    train("autoencoder", folder / "whole", [folder / "subjects"], recipe, folder / "cache", device="cpu")
    return folder


def arguments(study, out):
    options = ["--recipe", study / "recipe.toml", "--cache", study / "cache", "--device", "cpu", "--out", out]
    return ["train", study / "subjects", "--method", "autoencoder", *options]


def final_weights(folder):
    return Checkpoint.read(folder / "checkpoint.safetensors", {}).weights


def quick(folder, method="cvae", progress=lambda stage, done: None, **settings):
    subjects = [block_subject(folder / f"block{seed}", seed) for seed in range(2)]
    recipe = recipe_for(method, {"steps": 8, "batch": 2, "check_every": 2, "checked_samples": 2} | settings)
    torch.manual_seed(0)
    network = base.build(method, "small", TINY)
    return network, lambda: train_on(network, subjects[:1], subjects[1:], recipe, folder / "out", progress)


def test_training_writes_curves_of_every_stage_and_keeps_names_out_of_its_files(study):
    curves = read_curves(study / "whole/curves.csv")
    assert list(dict.fromkeys(point.stage for point in curves)) == ["autoencoder", "surrogate", "joint"]
    assert (curves[-1].step, curves[-1].seconds_left) == (20, 0)
    record = base.load(study / "whole/weights.safetensors").record
    assert (record["data"], record["subjects"], record["held_out"]) == ("subjects", 1, 1)
    files = [file for name in ("whole", "cache") for file in (study / name).rglob("*") if file.is_file()]
    assert not any(b"Jane" in file.read_bytes() + bytes(file) for file in files)


def test_subjects_are_registered_once_and_then_mapped_from_disk(study, monkeypatch):
    monkeypatch.setattr(cohort, "register_phases", None)
    subject = cohort.file_subjects([study / "subjects"], ("volumes",), study / "cache")[0]
    assert isinstance(subject.fields, np.memmap)
    assert np.allclose(np.median(subject.fields[:, 2], axis=(1, 2, 3)), DEPTHS_MM, atol=0.5)


def test_a_varied_image_is_the_reference_moved_by_its_field_though_it_is_made_from_another_phase(study):
    subject = cohort.file_subjects([study / "subjects"], ("volumes",), study / "cache")[0]
    points = points_of(Grid.centred((12, 12, 12), 4.0, GRID.centre))
    for seed in range(5):
        breathing = VariedBreathing(subject, np.random.default_rng(seed), (0, 0), "patient")
        field = breathing.field(points, 0.0)[0]
        pair = (breathing.image(points, 0.0, field), subject.image().at(points + field))
        assert np.corrcoef(*(image.flatten() for image in pair))[0, 1] > 0.98


def test_the_cines_made_of_a_4d_image_do_not_depend_on_where_it_is_stored(tmp_path):
    config, subjects = base.build("msed-st").config, [block_subject(tmp_path / name) for name in ("here", "there")]
    here, there = (cine_sample(subject, config, np.random.default_rng(0))["frames"] for subject in subjects)
    assert torch.equal(here, there)


def test_a_killed_worker_has_reported_its_curves_and_resumes_to_the_very_same_weights(study, cli, tmp_path):
    command = [sys.executable, "-m", "motionmodel.workflows.worker"]
    given = {"recipe": study / "recipe.toml", "cache": study / "cache", "device": "cpu"}
    request = workflows.TrainRequest(tmp_path, (study / "subjects",), "autoencoder", **given)
    surroundings = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=surroundings) as worker:
        worker.stdin.write(encode(Message(request, workflows.train)))
        worker.stdin.flush()
        events = (decode(line).value for line in worker.stdout)
        last = next(event for event in events if isinstance(event, Point) and event.step >= 13)
        worker.kill()
    assert last.seconds_left > 0
    assert not (tmp_path / "weights.safetensors").exists()
    printed = cli(*arguments(study, tmp_path))
    assert "Step 3 " not in printed
    assert all(torch.equal(own, final_weights(tmp_path)[name]) for name, own in final_weights(study / "whole").items())
    assert [p.training_loss for p in read_curves(tmp_path / "curves.csv")] == [
        p.training_loss for p in read_curves(study / "whole/curves.csv")
    ]


def test_a_request_to_stop_saves_that_very_step_and_resuming_changes_nothing(tmp_path):
    def interrupt(stage, done):
        if done == 4 / 8:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        quick(tmp_path / "a", "cvae-transformer", interrupt)[1]()
    assert Checkpoint.read(tmp_path / "a/out/checkpoint.safetensors", {}).position.step == 5
    for name in "ab":
        quick(tmp_path / name, "cvae-transformer")[1]()
    resumed, whole = (final_weights(tmp_path / name / "out") for name in "ab")
    assert all(torch.equal(resumed[name], whole[name]) for name in whole)


def train_in_double_precision(*given, launcher=()):
    command = [sys.executable, *launcher, Path(__file__).with_name("double_precision.py"), *map(str, given)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Wrote") == 1


def test_two_processes_reach_the_weights_and_curves_of_one_through_every_stage(study, tmp_path):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    train_in_double_precision(*arguments(study, tmp_path / "one"))
    train_in_double_precision(*arguments(study, tmp_path / "two"), launcher=torchrun)
    one, two = (final_weights(tmp_path / name) for name in ("one", "two"))
    torch.testing.assert_close(two, one, rtol=1e-4, atol=1e-5)
    one, two = (read_curves(tmp_path / name / "curves.csv") for name in ("one", "two"))
    assert one[-1].step == 20
    assert [point.training_loss for point in two] == pytest.approx([point.training_loss for point in one], rel=1e-3)


def test_training_stops_early_and_keeps_the_best_weights(tmp_path):
    network, run = quick(tmp_path, steps=40, patience=2)
    losses, scores, seen = network.losses, iter([5.0, 3.0, 4.0, 6.0]), []

    def scripted(batch, stage):
        if network.training:
            return losses(batch, stage)
        seen.append(network.posterior.weight.clone())
        return {"loss": torch.tensor(next(scores))}

    network.losses = scripted
    assert [point.step for point in run()] == [2, 4, 6, 8]
    assert torch.equal(base.load(tmp_path / "out/weights.safetensors").posterior.weight, seen[1].half().float())


def _out_of_memory(loss):
    raise torch.cuda.OutOfMemoryError


@pytest.mark.parametrize(
    ("fault", "message"),
    [(lambda loss: loss * torch.nan, "stopped being a number at step 6"), (_out_of_memory, "full")],
)
def test_a_fault_gets_a_message_and_the_last_good_checkpoint_survives(fault, message, tmp_path):
    steps = []
    network, run = quick(tmp_path, progress=lambda stage, done: steps.append(done))
    losses = network.losses
    network.losses = lambda *given: losses(*given) if len(steps) < 6 else {"loss": fault(losses(*given)["loss"])}
    with pytest.raises(InputError, match=message):
        run()
    saved = Checkpoint.read(tmp_path / "out/checkpoint.safetensors", {})
    assert saved.position.step == 4
    assert all(tensor.isfinite().all() for tensor in saved.weights.values())


def test_a_full_disk_gets_a_message_and_the_last_good_checkpoint_survives(tmp_path):
    resource = pytest.importorskip("resource")
    usual, steps = resource.getrlimit(resource.RLIMIT_FSIZE), []

    def fill_disk_after_five_steps(stage, done):
        steps.append(done)
        if len(steps) == 6:
            resource.setrlimit(resource.RLIMIT_FSIZE, (2000, usual[1]))

    try:
        with pytest.raises(InputError, match="free space"):
            quick(tmp_path, progress=fill_disk_after_five_steps)[1]()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert Checkpoint.read(tmp_path / "out/checkpoint.safetensors", {}).position.step == 4
    assert not list((tmp_path / "out").glob(".*"))


def test_another_training_is_refused_in_a_used_folder(study, cli):
    before = read_weights(study / "whole/weights.safetensors")[1]
    assert "differs in: steps" in cli(*arguments(study, study / "whole"), "--steps", 30, status=2)
    assert read_weights(study / "whole/weights.safetensors")[1] == before


def test_a_subject_of_the_wrong_kind_is_named(cli, tmp_path):
    cine = Series([Volume(image.data[:1], GRID.cropped((0, 0, 0), (24, 28, 1))) for image in sliding_block().images])
    write_series(tmp_path / "subjects/odd.seq.nrrd", replace(cine, times_s=np.arange(6.0)))
    assert "odd.seq.nrrd holds a cine" in cli("train", tmp_path / "subjects", "--out", tmp_path / "out", status=2)
    assert not (tmp_path / "out").exists()


def test_no_patient_is_on_both_sides_of_the_split(tmp_path):
    one = block_subject(tmp_path / "one", source=Source(patient="a"))
    subjects = [replace(one, patient=patient) for patient in "aabbbcdd"]
    for seed in range(5):
        training, held_out = ({subject.patient for subject in part} for part in cohort.split(subjects, 0.3, seed))
        assert (len(training), len(held_out), training & held_out) == (3, 1, set())
    (earlier,), (later,) = cohort.split([replace(one, times_s=np.arange(6.0))], 0.3, 0)
    assert (earlier.times, later.times) == ((0, 1, 2, 3), (4, 5))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epochs = 3", "unknown setting 'epochs'"),
        ('steps = "many"', "Write it like this: steps = "),
        ("batch = 0", "Give 2 or more"),
        ("size = small", "is not TOML"),
        ('size = "huge"', "Choose from small, paper"),
        ("[network]\ngrid = [10, 10, 10]", "multiples of 8"),
        ('[network]\nsimilarity = "mi"', "ncc or mse"),
        ("[network]\npixel_mm = 0", "above 0"),
        ('start = "absent.safetensors"', "does not exist"),
    ],
)
def test_a_wrong_recipe_is_refused_before_any_work(text, message, cli, tmp_path):
    (tmp_path / "recipe.toml").write_text(text)
    assert message in cli("train", "--recipe", tmp_path / "recipe.toml", "--out", tmp_path / "out", status=2)
    assert not (tmp_path / "out").exists()


def test_a_recipe_may_be_typed_loosely(tmp_path):
    (tmp_path / "recipe.toml").write_bytes(b'\xef\xbb\xbfSize = "Paper"\r\nLearning-Rate = 1e-4\r\nsteps = 1e4\r\n')
    recipe = read_recipe("cvae", tmp_path / "recipe.toml")
    assert (recipe.size, recipe.learning_rate, recipe.steps, recipe.batch) == ("paper", 1e-4, 10_000, 10)
