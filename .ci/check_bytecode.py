"""Fail if a .pyc under the given directories is truncated, or is stale in a way that Python would not notice."""

import importlib.util
import marshal
import sys
from pathlib import Path

HEADER_BYTE_COUNT = 16


def find_fault(cached: Path, compare: bool) -> str | None:
    data = cached.read_bytes()
    try:
        code = marshal.loads(data[HEADER_BYTE_COUNT:])
    except (EOFError, ValueError, TypeError):
        return "truncated"
    if not compare:
        return None
    source = Path(importlib.util.source_from_cache(str(cached)))
    if not source.exists():  # What a renamed module leaves behind is never loaded.
        return None
    return None if code == compile(source.read_bytes(), source, "exec", dont_inherit=True) else "stale"


def main(source_directory: str, *other_directories: str) -> int:
    """Only the bytecode in `source_directory` is compiled again for comparison."""
    pattern = f"*.{sys.implementation.cache_tag}.pyc"
    faults = []
    for directory in (source_directory, *other_directories):
        for path in Path(directory).rglob(pattern):
            if fault := find_fault(path, directory == source_directory):
                faults.append(f"{path}: {fault}")
    if not any(Path(source_directory).rglob(pattern)):
        faults.append(f"{source_directory}: no bytecode was written, so none was checked")
    print(*faults, sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
