"""Return freed memory to the operating system.

To load a model, ONNX Runtime allocates and frees several times its size in small pieces. glibc
keeps those pages, so the server would grow at every reload. Without glibc, this does nothing.
"""

import ctypes
import platform

M_MMAP_THRESHOLD = -3  # From glibc's malloc.h.
MMAP_THRESHOLD_BYTES = 1 << 20

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def pin_mmap_threshold() -> None:
    """Make glibc always allocate large blocks with mmap, so that freeing one releases it.

    By default glibc keeps raising the threshold, and puts ever larger blocks on a thread's heap,
    whose top it cannot trim.
    """
    if _GLIBC:
        _GLIBC.mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)


def trim_heap() -> None:
    """Release the heap's free pages to the operating system."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
