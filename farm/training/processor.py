"""What a machine's processor is, found without the seconds that importing torch takes."""

import platform
import re
from dataclasses import dataclass
from pathlib import Path

CPU_INFO = Path("/proc/cpuinfo")


@dataclass(frozen=True)
class Hardware:
    name: str
    precision: str  # the fastest that it runs natively


def describe_cpu() -> Hardware:
    """Only Linux says whether a CPU has bf16."""
    info = CPU_INFO.read_text() if CPU_INFO.exists() else ""
    name = re.search(r"^model name\s*: (.+)", info, re.M)
    native = re.search(r"\b(avx512|amx)_bf16\b", info)
    return Hardware(name[1] if name else platform.machine(), "bf16" if native else "fp32")
