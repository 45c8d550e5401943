"""Measure whether bf16 or int8 is worth using on this CPU. Where one is only emulated, it is slower than fp32."""

import time

import torch

from vcprep.models.encoders import int8
from vcprep.models.encoders.layers import Layer, Linear, has_onednn
from vcprep.models.hub import Precision

_LEAST_SPEEDUP = 1.25


def fastest_on_cpu() -> Precision:
    torch.set_num_threads(1)
    weight = torch.ones(2048, 768)
    worthwhile_s = _product_s(Linear(weight, None, torch.float32)) / _LEAST_SPEEDUP
    if has_onednn(torch.bfloat16) and _product_s(Linear(weight, None, torch.bfloat16)) < worthwhile_s:
        return "bf16"
    return "int8" if int8.works() and _product_s(int8.QuantizedLinear(weight, None)) < worthwhile_s else "fp32"


def _product_s(product: Layer) -> float:
    rows, times = torch.ones(256, 768), []
    for _ in range(12):  # the best of many, so that another program's burst does not decide it
        began = time.perf_counter()
        product(rows)
        times.append(time.perf_counter() - began)
    return min(times)
