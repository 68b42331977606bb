"""When memory is collected, and when it goes back to the system."""

import ctypes
import gc
import platform


def collect_rarely() -> None:
    """At the default setting, collections take a fifth of the time of importing torch and timm."""
    gc.set_threshold(20_000)


def release_memory() -> None:
    """glibc keeps what a stage has freed, in pieces that the next stage's large arrays cannot use."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
