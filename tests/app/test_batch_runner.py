"""A batch on one machine: failed files, killed workers and resuming."""

import json
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from inpaintkit.io.atomic_write import create_atomic_output
from inpaintkit.io.formats import FORMATS

from helpers.batch_runs import ARCHIVE_ARGUMENTS, TIMEOUT_SECONDS, create_input_files, read_directory, run_batch
from helpers.cli_runner import MASK_RECT_OPTION, run_cli
from helpers.image_files import save_image
from helpers.sample_images import corrupt_masked_pixels, create_ramp_image

EXAMPLE_SCRIPT_PATH = Path(__file__).parents[2] / "examples" / "batch.sh"


class CrashingExecutor(ThreadPoolExecutor):
    """Like a process pool, it fails every job once one has killed a worker. The job for 3.png does that."""

    is_broken = False

    def submit(self, function, job):
        def run_or_crash():
            self.is_broken |= job.source.stem == "3"
            if self.is_broken:
                raise BrokenExecutor
            return function(job)

        return super().submit(run_or_crash)


def truncate_file(path, byte_count):
    Path(path).write_bytes(Path(path).read_bytes()[:byte_count])


def test_batch_invalid_files_do_not_stop_valid_files(thread_workers):
    create_input_files("in/a.png", "in/cut.png", "in/old.png", "out/old.png", "in/z.png", "mask.png")
    truncate_file("in/cut.png", 999)
    Path("in/text.png").write_text("plain text")
    save_image(create_ramp_image()[:20], "in/small.png")

    records = run_batch("in mask.png -o out", status=1)

    errors = {Path(path).stem: record["error"] for path, record in records.items()}
    assert errors.pop("a") is None
    assert errors.pop("z") is None
    expected_fragments = {"cut": "truncated", "old": "--skip-existing", "text": "not an image", "small": "48×20"}
    assert errors.keys() == expected_fragments.keys()
    for stem, error in errors.items():
        assert expected_fragments[stem] in error
        assert stem in error
    assert sorted(read_directory("out")) == ["a.png", "old.png", "z.png"]


def test_batch_symlink_loop_and_pipe_do_not_stop_valid_files(thread_workers):
    create_input_files("in/a.png")
    Path("in/loop.png").symlink_to("loop.png")
    os.mkfifo("in/pipe.png")
    records = run_batch(f"in {MASK_RECT_OPTION} -o out", status=1)
    statuses = {path: record["status"] for path, record in records.items()}
    assert statuses == {"in/a.png": "filled", "in/loop.png": "failed"}


def test_batch_file_without_holes_counts_as_unchanged(thread_workers):
    save_image(create_ramp_image(), "in/intact.png")
    save_image(corrupt_masked_pixels(create_ramp_image()), "in/damaged.png")
    result = run_cli("fill in --mask-color black -o out --method fmm --json")
    assert sorted(json.loads(line)["status"] for line in result.stdout.splitlines()) == ["filled", "unchanged"]
    assert "1 filled" in result.stderr
    assert "1 unchanged" in result.stderr
    assert len(read_directory("out")) == 2


@pytest.mark.slow
def test_batch_messages_use_paths_as_given():
    create_input_files("in.png", "cut.png")
    truncate_file("cut.png", 200)
    lines = run_cli("fill in.png cut.png --mask-color magenta --method fmm --jobs 1", status=1).stderr.splitlines()
    assert "in.png: no holes were found, so the output is a copy" in lines
    assert any(line.startswith("error: cut.png: ") for line in lines)


def test_batch_worker_crash_fails_only_responsible_file(inject_executor):
    inject_executor(lambda: CrashingExecutor(1))
    create_input_files(*(f"in/{index}.png" for index in range(10)))
    records = run_batch(f"in {MASK_RECT_OPTION} -o out", status=1)
    assert "worker died" in records.pop("in/3.png")["error"]
    assert [record["status"] for record in records.values()] == ["filled"] * 9


@pytest.mark.slow
def test_batch_killed_worker_loses_no_file(expected_files, start_process):
    process = start_process(f"inpaintkit fill {ARCHIVE_ARGUMENTS} -o out --jobs 2")
    process.stdout.readline()
    workers = [child for child in psutil.Process(process.pid).children() if "LokyProcess" in str(child.cmdline())]
    workers[0].kill()
    assert process.wait(TIMEOUT_SECONDS) == 0
    assert "worker died" in process.stderr.read()
    assert read_directory("out") == expected_files


def test_batch_resume_removes_partial_file(thread_workers):
    create_input_files("in/a.png", "in/b.png", "out/a.png")
    unfinished_output = create_atomic_output("out/b.png")
    unfinished_output.__enter__().write_text("partial")
    records = run_batch(f"in {MASK_RECT_OPTION} -o out --skip-existing")
    assert [record["status"] for record in records.values()] == ["skipped", "filled"]
    assert sorted(read_directory("out")) == ["a.png", "b.png"]


@pytest.mark.slow
def test_batch_resume_after_kill_gives_identical_files(expected_files, start_process, thread_workers):
    process = start_process(f"inpaintkit fill {ARCHIVE_ARGUMENTS} -o out --jobs 1")
    process.stdout.readline()
    process.kill()
    process.communicate(timeout=TIMEOUT_SECONDS)  # This also waits for the workers, which share the pipe.

    run_cli(f"fill {ARCHIVE_ARGUMENTS} -o out --skip-existing")
    assert read_directory("out") == expected_files


@pytest.mark.slow
def test_batch_resume_after_sigint_gives_identical_files(expected_files, start_process, thread_workers):
    process = start_process(f"inpaintkit fill {ARCHIVE_ARGUMENTS} -o out --jobs 1")
    process.stdout.readline()
    os.killpg(process.pid, signal.SIGINT)
    _, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == 130
    assert stderr.splitlines()[-1] == "error: interrupted"
    assert "Traceback" not in stderr
    assert read_directory("out").items() < expected_files.items()

    run_cli(f"fill {ARCHIVE_ARGUMENTS} -o out --skip-existing")
    assert read_directory("out") == expected_files


def test_format_pickled_for_worker_keeps_identity():
    for file_format in FORMATS:
        assert pickle.loads(pickle.dumps(file_format)) is file_format


@pytest.mark.slow
def test_example_script_fills_directory():
    create_input_files("scans/box/a.jpg", "masks/box/a_mask.png")
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["sh", EXAMPLE_SCRIPT_PATH, "scans", "masks", "clean", "--method", "fmm"]
    subprocess.run(command, env=os.environ | {"PATH": search_path}, check=True)
    assert sorted(read_directory("clean")) == ["box/a.png", "report.jsonl"]
    assert json.loads(Path("clean/report.jsonl").read_text())["pixels"] == 48
