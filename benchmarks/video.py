"""Time the removal of a 200×80 logo from a 1080p clip, compared with ffmpeg transcoding it with the same settings.

    python benchmarks/video.py --frames 300

The clip is generated: a camera pans over a photograph, with grain. It needs `ffmpeg`, and 1.2 MB of disk per frame.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from skimage import data

from inpaintkit.io.codecs.video import encoder
from inpaintkit.io.codecs.video.encoder import FFV1_SLICE_COUNT
from inpaintkit.io.formats import FORMATS_BY_SUFFIX

INPAINT_EXECUTABLE = Path(sys.executable).with_name("inpaint")
LOGO_RECTANGLE = (1660, 60, 200, 80)  # Left, top, width and height, in pixels.


class ResourceUsage(NamedTuple):
    """The cost of one process."""

    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


def generate_clip(directory: Path, frame_count: int, is_static: bool) -> Path:
    """Write an H.264 clip of `frame_count` frames with a white logo into `directory`, and return its path."""
    scene_path = directory / "scene.png"
    Image.fromarray(data.coffee()).resize((2700, 1800), Image.Resampling.LANCZOS).save(scene_path)
    crop_offset = "390:360" if is_static else "390+380*sin(n/70):360+200*sin(n/110)"
    filters = f"format=yuv420p,loop=-1:1,crop=1920:1080:{crop_offset}:exact=1,noise=alls=5:allf=t"
    filters += ",drawbox={}:{}:{}:{}:white:fill".format(*LOGO_RECTANGLE)
    encoder_options = ["-frames:v", str(frame_count), "-c:v", "libx264", "-preset", "veryfast", "-crf", "20"]
    clip_path = directory / "clip.mp4"
    subprocess.run(["ffmpeg", "-v", "error", "-i", scene_path, "-vf", filters, *encoder_options, clip_path], check=True)
    return clip_path


def get_encoder_options(format_name: str) -> list[str]:
    """Return the ffmpeg options that encode as inpaintkit does for the file extension `format_name`."""
    _, codec, settings = encoder.ENCODERS[FORMATS_BY_SUFFIX[f".{format_name}"]]
    if codec == "ffv1":
        settings = settings | {"slices": FFV1_SLICE_COUNT}
    options = ["-c:v", codec]
    for name, value in settings.items():
        options += [f"-{name}", value]
    return options


def measure_resource_usage(command: list, output_path: Path) -> ResourceUsage:
    """Run `command` with `output_path` as its last argument, and then delete that file. Exit if the command fails."""
    start_time = time.perf_counter()
    process = subprocess.Popen([*command, output_path], stdout=subprocess.DEVNULL)
    _, wait_status, usage = os.wait4(process.pid, 0)
    wall_seconds = time.perf_counter() - start_time
    if wait_status:
        sys.exit(f"{command[0]} failed")
    output_path.unlink()
    maxrss_per_megabyte = 1e6 if sys.platform == "darwin" else 1e3  # macOS counts bytes, and Linux kilobytes.
    return ResourceUsage(wall_seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / maxrss_per_megabyte)


def main() -> None:
    """Print the resource usage of ffmpeg and of inpaint, and the ratio of their wall times."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--format", choices=["mkv", "mp4"], default="mkv")
    parser.add_argument("--still", action="store_true", help="a static camera, so that no frame shows the hole")
    parser.add_argument("--jobs", type=int, help="cores for both programs (default: all)")
    arguments = parser.parse_args()
    encoder_options = get_encoder_options(arguments.format)
    thread_options = ["-threads", str(arguments.jobs)] if arguments.jobs else []
    job_options = ["--jobs", str(arguments.jobs)] if arguments.jobs else []
    mask_options = ["--mask-rect", ",".join(map(str, LOGO_RECTANGLE))]
    with tempfile.TemporaryDirectory() as directory:
        clip_path = generate_clip(Path(directory), arguments.frames, arguments.still)
        output_path = Path(directory, f"out.{arguments.format}")
        commands = {
            "ffmpeg": ["ffmpeg", "-v", "error", *thread_options, "-i", clip_path, *thread_options, *encoder_options],
            "inpaint": [INPAINT_EXECUTABLE, "fill", clip_path, *mask_options, "--quiet", *job_options, "-o"],
        }
        usages = {name: measure_resource_usage(command, output_path) for name, command in commands.items()}
    for name, usage in usages.items():
        print(f"{name:8} {usage.wall_seconds:7.1f} s {usage.cpu_seconds:7.1f} CPU s {usage.peak_megabytes:6.0f} MB")
    print(f"ratio    {usages['inpaint'].wall_seconds / usages['ffmpeg'].wall_seconds:7.2f}")


if __name__ == "__main__":
    main()
