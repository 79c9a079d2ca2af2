"""Measure the time and peak memory of every command and method, compared with a baseline. Filters select any cell.

python benchmarks/speed.py fill --size 24MP --depth 8 --hole specks --method fmm --via command
python benchmarks/speed.py startup batch
"""

import argparse
import itertools
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measure import Measurement, measure_command
from PIL import Image, ImageDraw
from rivals import BASELINES, list_installed_baselines
from scenes import HOLE_TYPES, SCALES_BY_DEPTH, SHAPES_BY_SIZE, Scene

from inpaintkit import solvers

SCRIPT_DIRECTORY = Path(__file__).parent
CALL_SCRIPT_PATH = SCRIPT_DIRECTORY / "call.py"
INPAINT_COMMAND = [sys.executable, "-m", "inpaintkit"]
BASELINE_COMMAND = [sys.executable, SCRIPT_DIRECTORY / "rivals.py"]
INTERFACES = ("python", "command", "batch")
BATCH_IMAGE_COUNT = 8  # In a cell of the fill table.
STARTUP_REPEAT_COUNT = 9
SKIMAGE_SCORE_SCRIPT = """
import sys

import cv2
from skimage import metrics

original = cv2.imread(sys.argv[1], cv2.IMREAD_UNCHANGED)
damaged = cv2.imread(sys.argv[2], cv2.IMREAD_UNCHANGED)
data_range = original.max()
metrics.peak_signal_noise_ratio(original, damaged, data_range=data_range)
metrics.structural_similarity(original, damaged, data_range=data_range, channel_axis=2)
"""


def get_default_baseline(method: str, hole_type: str) -> str:
    """Return the name of the baseline that a user would choose in place of `method` for `hole_type`."""
    if method == "patch" or (method == "auto" and hole_type in ("rim", "huge")):
        return "pypatchmatch"
    return "fsr-fast" if method in ("auto", "vb") else "telea"


class SpeedBenchmark:
    """The tables, restricted by the command-line `arguments`, with their input and output files in `directory`."""

    def __init__(self, arguments: argparse.Namespace, directory: Path) -> None:
        self.arguments = arguments
        self.directory = directory
        self.output_directory = directory / "out"
        self.output_directory.mkdir(exist_ok=True)

    def measure_row(
        self, label: str, command: list, reference: Measurement | None = None, repeat_count: int | None = None
    ) -> Measurement:
        """Measure `command` and print a row, with its time and memory as multiples of those of `reference`."""
        measurement = measure_command(command, self.arguments.limit, repeat_count or self.arguments.repeats)
        if CALL_SCRIPT_PATH in command and not measurement.failure:
            measurement = measurement._replace(seconds=float(measurement.output.split()[-1]))
        ratios = ""
        if reference is not None and not (measurement.failure or reference.failure):
            time_ratio = measurement.seconds / reference.seconds
            memory_ratio = measurement.megabytes / max(reference.megabytes, 1)
            ratios = f"  {time_ratio:6.2f}× time {memory_ratio:5.2f}× memory"
        print(f"{label:56} {measurement}{ratios}", flush=True)
        return measurement

    def build_fill_command(self, tool: str, interface: str, scene: Scene, image_count: int = BATCH_IMAGE_COUNT) -> list:
        """Return the command that fills `scene` with `tool` through `interface`. A batch has `image_count` images."""
        if interface == "python":
            return [sys.executable, CALL_SCRIPT_PATH, tool, scene.damaged_path, scene.mask_path]
        input_path = scene.create_batch_directory(image_count) if interface == "batch" else scene.damaged_path
        if tool not in BASELINES:
            output_options = ["-o", self.output_directory, "--overwrite"]
            return [*INPAINT_COMMAND, "fill", input_path, scene.mask_path, "--method", tool, *output_options]
        image_paths = sorted(input_path.iterdir()) if interface == "batch" else [input_path]
        command = [*BASELINE_COMMAND, tool]
        for image_path in image_paths:
            command += [image_path, scene.mask_path, self.output_directory / image_path.name]
        return command

    def iterate_scenes(self) -> Iterator[tuple[str, Scene]]:
        """Yield the label and the scene of each selected combination of size, bit depth and hole type."""
        for parameters in itertools.product(self.arguments.size, self.arguments.depth, self.arguments.hole):
            yield " ".join(parameters), Scene(self.directory, *parameters)

    def print_startup_table(self) -> None:
        """Compare help and a usage error with importing numpy, and a small fill with one cached numba call."""

        def measure_startup(label: str, command: list, reference: Measurement | None = None) -> Measurement:
            return self.measure_row(label, command, reference, STARTUP_REPEAT_COUNT)

        numpy_import = measure_startup("import numpy", [sys.executable, "-c", "import numpy"])
        for command_line in ("--help", "--version", "fill --help"):
            measure_startup(f"  inpaint {command_line}", [*INPAINT_COMMAND, *command_line.split()], numpy_import)
        negate_status = ["sh", "-c", '! "$@"', "sh"]
        measure_startup("  a usage error", [*negate_status, *INPAINT_COMMAND, "fill", "--wrong"], numpy_import)
        numba_call = measure_startup("one cached numba call", [sys.executable, SCRIPT_DIRECTORY / "one_kernel.py"])
        scene = Scene(self.directory, "256")
        for tool in ("auto", "fmm", "telea"):
            measure_startup(f"  a small fill with {tool}", self.build_fill_command(tool, "command", scene), numba_call)

    def print_cold_cache_table(self) -> None:
        """Measure first fills and `inpaint warmup`, each with an empty numba cache."""
        drawing_path = self.directory / "drawing.png"
        drawing = Image.new("L", (256, 256), 255)
        ImageDraw.Draw(drawing).circle((128, 128), 60, 0)
        drawing.save(drawing_path)
        # The contour model cannot explain a gap among many small tiles, so this image needs the pixel model too.
        tiles_path = self.directory / "tiles.png"
        tiles = np.random.default_rng(0).integers(0, 4, (64, 64), np.uint8).repeat(4, axis=0).repeat(4, axis=1)
        Image.fromarray(85 * tiles).save(tiles_path)
        gap_options = ["--mask-rect", "60,120,16,16", "--overwrite"]
        commands = {
            "the first default fill": self.build_fill_command("auto", "command", Scene(self.directory, "256")),
            "the first fill of a drawing": [*INPAINT_COMMAND, "fill", drawing_path, *gap_options],
            "the first fill of a busy drawing": [*INPAINT_COMMAND, "fill", tiles_path, *gap_options],
            "inpaint warmup": [*INPAINT_COMMAND, "warmup"],
        }
        for label, command in commands.items():
            with tempfile.TemporaryDirectory() as cache_directory:
                self.measure_row(label, ["env", f"NUMBA_CACHE_DIR={cache_directory}", *command], repeat_count=1)

    def print_fill_table(self) -> None:
        """Compare each method with its baseline, for each scene and interface."""
        for (scene_label, scene), interface in itertools.product(self.iterate_scenes(), self.arguments.via):
            prefix = f"{scene_label} {interface}"
            if interface == "python":
                command = self.build_fill_command("read-write", interface, scene)
                self.measure_row(f"{prefix}: reading and writing", command)
            baseline_measurements = {}
            for method in self.arguments.method:
                baseline = self.arguments.rival or get_default_baseline(method, scene.hole_type)
                if baseline not in baseline_measurements and baseline in list_installed_baselines():
                    command = self.build_fill_command(baseline, interface, scene)
                    baseline_measurements[baseline] = self.measure_row(f"{prefix}: {baseline}", command)
                reference = baseline_measurements.get(baseline)
                label = method if reference is None else f"{method}, against {baseline}"
                self.measure_row(f"{prefix}: {label}", self.build_fill_command(method, interface, scene), reference)

    def print_commands_table(self) -> None:
        """Measure `score`, `stats`, `mask --detect` and `compare` on each scene."""
        output_options = ["-o", self.output_directory / "out.png", "--overwrite"]
        for label, scene in self.iterate_scenes():
            image_path = scene.damaged_path
            scored_paths = [scene.original_path, image_path]
            skimage_command = [sys.executable, "-c", SKIMAGE_SCORE_SCRIPT, *scored_paths]
            reference = self.measure_row(f"{label}: scikit-image's scores", skimage_command)
            self.measure_row(f"{label}: score", [*INPAINT_COMMAND, "score", *scored_paths], reference)
            self.measure_row(f"{label}: stats", [*INPAINT_COMMAND, "stats", image_path, "--mask", scene.mask_path])
            for kind in ("dust", "scratches", "cracks"):
                command = [*INPAINT_COMMAND, "mask", image_path, "--detect", kind, *output_options]
                self.measure_row(f"{label}: mask --detect {kind}", command)
            command = [*INPAINT_COMMAND, "compare", image_path, scene.mask_path, "--method", "fmm", *output_options]
            self.measure_row(f"{label}: compare", command)

    def print_scaling_table(self) -> None:
        """Measure each method with ten times the pixels, and with ten times the specks."""
        parameter_pairs = {
            f"pixels, {hole_type}": (("2.4MP", "8", hole_type), ("24MP", "8", hole_type))
            for hole_type in self.arguments.hole
        }
        parameter_pairs["specks"] = (("24MP", "8", "few-specks"), ("24MP", "8", "specks"))
        for method in self.arguments.method:
            for label, (small_parameters, large_parameters) in parameter_pairs.items():
                small_command = self.build_fill_command(method, "python", Scene(self.directory, *small_parameters))
                large_command = self.build_fill_command(method, "python", Scene(self.directory, *large_parameters))
                reference = self.measure_row(f"{method}: {' '.join(small_parameters)}", small_command)
                self.measure_row(f"  10× the {label}", large_command, reference)

    def print_cores_table(self) -> None:
        """Compare one CPU core with two, for each scene, interface and method."""
        first_core, second_core, *_ = sorted(os.sched_getaffinity(0))
        combinations = itertools.product(self.iterate_scenes(), self.arguments.via, self.arguments.method)
        for (label, scene), interface, method in combinations:
            command = self.build_fill_command(method, interface, scene)
            two_core_command = ["taskset", "-c", f"{first_core},{second_core}", *command]
            reference = self.measure_row(f"{label} {interface}: {method} on two cores", two_core_command)
            self.measure_row("  on one", ["taskset", "-c", first_core, *command], reference)

    def print_batch_table(self) -> None:
        """Compare a batch with Python and shell loops over OpenCV, and with a batch of ten times the size."""
        scene = Scene(self.directory, "0.4MP")
        image_count = self.arguments.count
        command = self.build_fill_command("fmm", "batch", scene, image_count)
        reference = self.measure_row(f"{image_count} pictures with fmm", command)

        command = self.build_fill_command("telea", "batch", scene, image_count)
        self.measure_row("  one Python loop over OpenCV", command, reference)

        shell_loop = ["sh", "-ec", f'for _ in $(seq {image_count}); do "$@"; done', "sh"]
        command = [*shell_loop, *self.build_fill_command("telea", "command", scene)]
        self.measure_row("  a shell loop over an OpenCV script", command, reference, repeat_count=1)

        command = self.build_fill_command("fmm", "batch", scene, 10 * image_count)
        self.measure_row(f"  {10 * image_count} pictures with fmm", command, reference, repeat_count=1)


TABLES = {
    "startup": SpeedBenchmark.print_startup_table,
    "cold": SpeedBenchmark.print_cold_cache_table,
    "fill": SpeedBenchmark.print_fill_table,
    "commands": SpeedBenchmark.print_commands_table,
    "scaling": SpeedBenchmark.print_scaling_table,
    "cores": SpeedBenchmark.print_cores_table,
    "batch": SpeedBenchmark.print_batch_table,
}


def main() -> None:
    """Print the selected tables."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="+", choices=TABLES)
    parser.add_argument("--size", nargs="+", choices=SHAPES_BY_SIZE, default=("256", "2MP", "24MP"))
    filters = {"depth": SCALES_BY_DEPTH, "hole": HOLE_TYPES, "method": solvers.METHODS, "via": INTERFACES}
    for name, choices in filters.items():
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=list(choices))
    parser.add_argument("--rival", choices=[*BASELINES, "none"], help="the baseline (default: chosen for each method)")
    parser.add_argument("--count", type=int, default=200, help="the number of images in the batch table")
    parser.add_argument("--repeats", type=int, default=2, help="runs of each row, of which the fastest is printed")
    parser.add_argument("--limit", type=float, default=300, help="the timeout of each run, in seconds")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="cache the generated images in this directory")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        scene_directory = (arguments.keep or Path(temporary_directory)) / "scenes"
        scene_directory.mkdir(parents=True, exist_ok=True)
        for table in arguments.tables:
            TABLES[table](SpeedBenchmark(arguments, scene_directory))


if __name__ == "__main__":
    main()
