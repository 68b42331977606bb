"""When memory is collected, and when it goes back to the system."""

import ctypes
import gc
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def collect_rarely() -> None:
    """At the default setting, collections take a fifth of the time of importing torch and timm."""
    gc.set_threshold(20_000)


def keep_freed_memory() -> None:
    """Stop glibc from returning each activation to the kernel, only to fault it in again a layer later."""
    if _GLIBC:
        trim_threshold, mmap_threshold = -1, -3
        _GLIBC.mallopt(trim_threshold, 1 << 30)
        _GLIBC.mallopt(mmap_threshold, 1 << 28)


def release_memory() -> None:
    """glibc keeps what a stage has freed, in pieces that the next stage's large arrays cannot use."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
