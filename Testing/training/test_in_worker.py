import multiprocessing

from motionmodel.networks import base
from motionmodel.training.jobs import train_on
from motionmodel.training.recipe import NO_LOADER_PROCESSES, recipe_for
from Testing.training.cohorts import TINY, block_subject


def test_a_panels_worker_trains_without_starting_processes(tmp_path, request):
    NO_LOADER_PROCESSES.set()
    request.addfinalizer(NO_LOADER_PROCESSES.clear)
    subjects, before, seen = [block_subject(tmp_path / "block")], set(multiprocessing.active_children()), []
    recipe = recipe_for("cvae", {"steps": 2, "batch": 2, "checked_samples": 2, "workers": 1})

    def count_children(*_):
        seen.append(len(set(multiprocessing.active_children()) - before))

    train_on(base.build("cvae", "small", TINY), subjects, subjects, recipe, tmp_path / "out", count_children)
    assert seen == [0, 0]
