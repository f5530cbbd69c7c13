import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from motionmodel.errors import InputError
from motionmodel.io.atomic import atomic_file, atomic_folder
from motionmodel.io.provenance import MANIFEST


def content(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.name != MANIFEST)
    return {file.relative_to(folder).as_posix(): file.read_text() for file in files}


def produce(path, files, inputs=(), fail=False, overwrite=False):
    with atomic_folder(path, inputs, overwrite=overwrite) as folder:
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        if fail:
            raise KeyboardInterrupt


def test_a_file_appears_only_on_success(tmp_path):
    path = tmp_path / "new" / "a.seq.nrrd"
    with pytest.raises(KeyboardInterrupt), atomic_file(path):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
    with atomic_file(path) as file:
        file.write_text(file.name)
        assert not path.exists()
    assert content(tmp_path) == {"new/a.seq.nrrd": "a.seq.nrrd"}


def test_inputs_and_folders_are_never_overwritten(tmp_path):
    produce(tmp_path / "out", {"a": "1"})
    link = os.symlink if os.name == "posix" else os.link  # On Windows a symbolic one needs a privilege.
    link(tmp_path / "out" / "a", tmp_path / "link")
    for path, inputs in [("link", ["out/a"]), ("out/a", ["link"]), ("out/a", ["out"]), ("out", [])]:
        with pytest.raises(InputError), atomic_file(tmp_path / path, [tmp_path / name for name in inputs]):
            pytest.fail("the job started")
    with pytest.raises(InputError, match="input"):
        produce(tmp_path / "out", {"b": "2"}, [None, tmp_path / "link"])


@pytest.mark.parametrize("mine", [{}, {"notes.txt": "mine", "sub/more.txt": "mine"}])
def test_an_earlier_output_is_replaced_whole_and_the_users_files_stay(tmp_path, mine):
    produce(tmp_path / "out", {"a": "1", "sub/stale": "1"})
    for name, text in mine.items():
        (tmp_path / "out" / name).write_text(text)
    with pytest.raises(KeyboardInterrupt):
        produce(tmp_path / "out", {"a": "2"}, fail=True)
    assert content(tmp_path / "out") == {"a": "1", "sub/stale": "1"} | mine
    produce(tmp_path / "out", {"a": "3", "b": "3"})
    assert content(tmp_path / "out") == {"a": "3", "b": "3"} | mine
    assert [entry.name for entry in tmp_path.iterdir()] == ["out"]


def test_a_users_file_of_the_same_name_is_kept(tmp_path):
    (tmp_path / "a").write_text("mine")
    with pytest.raises(InputError, match="already holds a"), atomic_folder(tmp_path, names=["a"]):
        pytest.fail("the job started")
    with pytest.raises(InputError, match="already holds a"):
        produce(tmp_path, {"a": "1"})
    assert content(tmp_path) == {"a": "mine"}


def test_an_output_inside_an_input_folder_can_be_made_again(tmp_path):
    for text in "12":
        produce(tmp_path / "export", {"a": text}, [tmp_path])
    assert content(tmp_path) == {"export/a": "2"}


def test_an_edited_manifest_deletes_nothing_outside(tmp_path):
    produce(tmp_path / "out", {"a": "1"})
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "out" / MANIFEST).write_text('{"files": ["a", "../mine"]}')
    produce(tmp_path / "out", {"b": "2"})
    assert content(tmp_path) == {"mine": "mine", "out/b": "2"}


@pytest.mark.parametrize("failing", range(4))
def test_a_failure_while_moving_files_in_is_undone(tmp_path, monkeypatch, failing):
    (tmp_path / "notes").write_text("mine")
    produce(tmp_path, {"a": "1", "b": "1"})
    calls, rename = iter(range(99)), Path.rename

    def flaky(source, destination):
        if next(calls) == failing:
            raise OSError("No space left on device")
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", flaky)
    with pytest.raises(OSError, match="No space"):
        produce(tmp_path, {"a": "2", "c": "2"})
    assert content(tmp_path) == {"a": "1", "b": "1", "notes": "mine"}


@pytest.mark.skipif(os.name != "posix", reason="elsewhere it is tidied after a week")
def test_a_killed_job_leaves_the_previous_output_and_the_next_run_tidies_up(tmp_path):
    produce(tmp_path / "out", {"a": "1"})
    script = (
        "import os, sys\nfrom motionmodel.io.atomic import atomic_folder\n"
        "with atomic_folder(sys.argv[1]) as folder:\n (folder / 'a').write_text('2')\n os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "out"]).returncode == 9
    assert [file.read_text() for file in tmp_path.glob("out/[!.]*")] == ["1"]
    produce(tmp_path / "out", {"a": "3"})
    assert content(tmp_path) == {"out/a": "3"}


def test_another_commands_folder_is_kept_whole(tmp_path):
    produce(tmp_path, study := {"truth.csv": "1", "exhale.nrrd": "1"})
    with pytest.raises(InputError, match=r"truth\.csv was written by `simulate`"):
        produce(tmp_path, {"states.safetensors": "2"})
    assert content(tmp_path) == study
    produce(tmp_path, {"states.safetensors": "2"}, overwrite=True)
    produce(tmp_path, {"states.safetensors": "3"})
    assert content(tmp_path) == study | {"states.safetensors": "3"}


@pytest.mark.parametrize("is_released", [False, True])
def test_an_edited_file_is_kept_until_the_user_says_otherwise(tmp_path, is_released):
    def earlier_run():
        produce(tmp_path, {"states.safetensors": "1", "a": "1"})
        if is_released:
            (tmp_path / MANIFEST).write_text('{"files": ["a", "states.safetensors"]}')

    earlier_run()
    earlier_run()
    (tmp_path / "a").write_text("2")
    os.utime(tmp_path / "a", (time.time() + 60,) * 2)
    with pytest.raises(InputError, match="a has been changed"):
        produce(tmp_path, {"states.safetensors": "3"})
    assert content(tmp_path) == {"states.safetensors": "1", "a": "2"}
    produce(tmp_path, {"states.safetensors": "3"}, overwrite=True)
    assert content(tmp_path) == {"states.safetensors": "3"}


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    def work():
        with atomic_file(tmp_path / "a", [], kind="forecast") as file:
            file.write_text("ours")
            (tmp_path / "a").write_text("mine")

    with pytest.raises(InputError, match="already holds a"):
        work()
    assert content(tmp_path) == {"a": "mine"}
