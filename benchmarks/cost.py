"""The time, peak memory and peak scratch space of one deepcross command."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    memory: float  # The peak resident set, in GiB.
    scratch: float  # The most that the scratch folder held, in GiB.

    def __str__(self) -> str:
        return f"{self.seconds:.0f} s, {self.memory:.2f} GiB"


def measure(*args: object, scratch: Path | None = None) -> Cost:
    """Run a command. Its scratch space is measured if `scratch` says where that lies."""
    start, most_bytes = time.perf_counter(), 0
    command = [sys.executable, "-m", "deepcross", *map(str, args)]
    process = subprocess.Popen(command, stdout=sys.stderr)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        if scratch:
            most_bytes = max(most_bytes, bytes_in(scratch) + unnamed_bytes(process.pid))
        time.sleep(0.2)
    _, status, usage = ended
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 2**20, most_bytes / 2**30)


def bytes_in(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_size
    return total


def unnamed_bytes(pid: int) -> int:
    """The size of a process's temporary files, which no folder lists."""
    with contextlib.suppress(OSError):
        files = [path.stat() for path in Path(f"/proc/{pid}/fd").iterdir()]
        return sum(file.st_size for file in files if not file.st_nlink)
    return 0
