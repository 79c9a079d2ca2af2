"""Print the duration in seconds of one warm Python call: call.py TOOL IMAGE MASK"""

import sys
import time

from rivals import get_fill_function

from inpaintkit.io.reader import read_image_file
from inpaintkit.io.writer import encode_image_file

# The first call loads code. If it takes longer than this, the loading is negligible and the call is not repeated.
MAX_WARMUP_SECONDS = 20


def main() -> None:
    """Time a fill with TOOL, or the decoding and encoding of IMAGE if TOOL is "read-write"."""
    tool, image_path, mask_path = sys.argv[1:]
    image_file = read_image_file(image_path)
    hole = read_image_file(mask_path).pages[0].pixels > 0
    if tool == "read-write":
        start_time = time.perf_counter()
        encode_image_file(read_image_file(image_path), image_file.format)
    else:
        fill_image = get_fill_function(tool)
        for _ in range(2):
            start_time = time.perf_counter()
            fill_image(image_file.pages[0].pixels, hole)
            if time.perf_counter() - start_time > MAX_WARMUP_SECONDS:
                break
    print(time.perf_counter() - start_time)


if __name__ == "__main__":
    main()
