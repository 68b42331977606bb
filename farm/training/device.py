"""The processor that this process trains on."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from farm.garbage import keep_freed_memory
from farm.training.processor import Hardware, describe_cpu

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@cache
def current_device() -> torch.device:
    keep_freed_memory()
    if torch.cuda.is_available():
        torch.backends.cudnn.benchmark = True
        return torch.device("cuda")
    return torch.device("cpu")


def describe_hardware() -> Hardware:
    if current_device().type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return Hardware(torch.cuda.get_device_name(), "bf16" if native else "fp16")
    return describe_cpu()


def autocast(precision: str) -> torch.autocast:
    mixed = precision != "fp32"
    return torch.autocast(current_device().type, DTYPES[precision] if mixed else None, enabled=mixed)


@contextmanager
def as_guest() -> Iterator[None]:
    """For training in a user's own process, whose seed must survive and whose gradients may be off."""
    gpus = [torch.cuda.current_device()] if current_device().type == "cuda" else []
    with torch.random.fork_rng(gpus), torch.inference_mode(False), torch.enable_grad():
        yield


def inference_batch(size: int) -> int:
    """Images in a batch. On a CPU, a batch whose activations stay in cache is several times faster."""
    pixels = 224 * 224 * (128 if current_device().type == "cuda" else 8)
    return max(2, min(1024, pixels // size**2))


def batches_at_once(size: int, batch_size: int) -> int:
    """Training batches to augment in one go. A GPU takes hardly longer over many than over one."""
    return max(1, inference_batch(size) // batch_size) if current_device().type == "cuda" else 1
