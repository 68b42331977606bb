import sys

import pytest
import torch

from farm.training.processor import describe_cpu


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux says")
def test_a_cpu_has_bf16_where_torch_says_so():
    capabilities = torch.cpu.get_capabilities()
    native = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    assert describe_cpu().precision == ("bf16" if native else "fp32")
