"""Measure whether bf16 is worth using on this CPU. Where it is only emulated, it is slower than fp32."""

import time

import torch

from vcprep.models.encoders.layers import Linear, has_onednn

_LEAST_SPEEDUP = 1.25


def bf16_is_faster() -> bool:
    torch.set_num_threads(1)
    return has_onednn(torch.bfloat16) and _matmul_s(torch.float32) > _LEAST_SPEEDUP * _matmul_s(torch.bfloat16)


def _matmul_s(dtype: torch.dtype) -> float:
    product, rows, times = Linear(torch.ones(1024, 768), None, dtype), torch.ones(256, 768, dtype=dtype), []
    for _ in range(15):  # the best of many, so that another program's burst does not decide it
        began = time.perf_counter()
        product(rows)
        times.append(time.perf_counter() - began)
    return min(times)
