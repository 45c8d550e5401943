"""Speaker embeddings: the CAM++ network.

Its layers are written once, as ONNX's operators. ONNX Runtime runs them on a CPU, so that a worker needs no torch, and
torch runs them on a GPU.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from vcprep.models import store
from vcprep.models.onnx_graph import Graph
from vcprep.runtime import files
from vcprep.runtime.cache import cache_file

DIMENSIONS = 192
LONGEST_FRAMES = 200  # up to here, the network's pooling over segments is a plain mean
_GPU_BATCH = 64
_BLOCKS = ((12, 1), (24, 2), (16, 2))  # layers, and their dilation
# How a convolution's name becomes that of the batch normalisation that follows it, if there is one.
_NORM_AFTER = (
    (".conv", ".bn"),
    ("shortcut.0", "shortcut.1"),
    ("linear1", "nonlinear2.batchnorm"),
    ("linear", "nonlinear.batchnorm"),
)
_Tensor = Any  # torch's, or a name in a `Graph`
_Layers = dict[str, tuple[Any, Any]]  # each convolution's weight (out, in, bands, frames) and bias


def embed(segments: Sequence[np.ndarray], device: str | None = None) -> np.ndarray:
    """Filter banks, each (4 to 200, 80) -> (n, 192), of unit length. `device` is torch's; None is ONNX Runtime."""
    if not segments:
        return np.zeros((0, DIMENSIONS), np.float32)
    run, (weight, bias) = _network(device)
    pooled = [np.append(x.mean(1), x.std(1, ddof=1)) for x in run([(each - each.mean(0)).T for each in segments])]
    found = np.array([weight[..., 0, 0] @ each + bias for each in pooled])
    return found / np.linalg.norm(found, axis=1, keepdims=True)


@cache
def _network(device: str | None) -> tuple[Callable[[Sequence[np.ndarray]], Iterator[np.ndarray]], tuple[Any, Any]]:
    """Return a function from banks (80, frames) to features (512, frames / 2), and the layer that follows them."""
    layers = _convolutions(_weights())
    last = layers.pop("xvector.dense.linear")
    if device:
        import torch

        moved = {
            name: (torch.tensor(w, device=device), torch.tensor(b, device=device)) for name, (w, b) in layers.items()
        }
        return partial(_run_in_torch, moved, device), last
    graph = Graph({"bank": (1, 1, 80, "frames")})
    session = graph.session(_forward(graph, layers, "bank"))
    return lambda banks: (session.run(None, {"bank": bank[None, None]})[0][0, :, 0] for bank in banks), last


def unpack() -> None:
    """Convert the weights into the cache before the workers start, or each of them would load torch to do it."""
    if not cache_file("models", store.SPEAKERS.sha256).exists():
        _weights()


def _weights() -> dict[str, np.ndarray]:
    """Return the weights as arrays. The makers' file needs torch to open, so they are kept in the cache."""
    path = cache_file("models", store.SPEAKERS.sha256)
    with suppress(OSError, SafetensorError):
        return load(path.read_bytes())
    import torch

    tensors = torch.load(store.path_of(store.SPEAKERS), map_location="cpu", weights_only=True)
    arrays = {name: tensor.contiguous().numpy() for name, tensor in tensors.items() if tensor.ndim}
    with suppress(OSError):
        files.write_bytes(path, save(arrays), durable=True)
    return arrays


def _convolutions(stored: dict[str, np.ndarray]) -> _Layers:
    """Fold each batch normalisation into the convolution before it. The others become convolutions of their own."""
    layers: _Layers = {}
    for name in [name.removesuffix(".running_var") for name in stored if name.endswith(".running_var")]:
        scale = stored.pop(f"{name}.weight", 1) / np.sqrt(stored[f"{name}.running_var"] + np.float32(1e-5))
        layers[name] = (
            scale[:, None, None, None],
            stored.pop(f"{name}.bias", 0) - scale * stored[f"{name}.running_mean"],
        )
    for name in [name.removesuffix(".weight") for name in stored if name.endswith(".weight")]:
        weight = stored.pop(f"{name}.weight")
        weight = weight if weight.ndim == 4 else weight[:, :, None]
        norm = next((name.replace(*pair) for pair in _NORM_AFTER if pair[0] in name), "")
        norm = "" if "transit" in name else norm  # there it comes first
        scale, bias = layers.pop(norm, (1, stored.get(f"{name}.bias", np.zeros(len(weight), np.float32))))
        layers[name] = weight * scale, bias
    weight, bias = layers["xvector.tdnn.linear"]
    layers["xvector.tdnn.linear"] = weight.reshape(len(weight), 32, 10, -1), bias  # it takes the head's bands whole
    for name in (name for name in layers if name.endswith("cam_layer.linear1")):
        layers[name][0][:] *= 2  # its input is the sum of two means, which are the same in so short a segment
    return layers


def _forward(operate: Callable[..., _Tensor], layers: _Layers, x: _Tensor) -> _Tensor:
    """(batch, 1, 80, frames) -> (batch, 512, 1, frames / 2)."""

    def convolve(x: _Tensor, name: str, strides: tuple[int, int] = (1, 1), dilation: int = 1) -> _Tensor:
        outputs, _, bands, frames = layers[name][0].shape
        pads, group = (int(bands == 3), dilation * (frames // 2)), outputs if name.endswith("batchnorm") else 1
        return operate("Conv", x, *layers[name], strides=strides, dilations=(1, dilation), pads=2 * pads, group=group)

    def rectified(x: _Tensor, name: str, strides: tuple[int, int] = (1, 1)) -> _Tensor:
        return operate("Relu", convolve(x, name, strides))

    x = rectified(x, "head.conv1")
    for name, stride in (("head.layer1.0", 2), ("head.layer1.1", 1), ("head.layer2.0", 2), ("head.layer2.1", 1)):
        skip = x if stride == 1 else convolve(x, f"{name}.shortcut.0", (stride, 1))
        x = operate("Relu", operate("Add", convolve(rectified(x, f"{name}.conv1", (stride, 1)), f"{name}.conv2"), skip))
    x = rectified(rectified(x, "head.conv2", (2, 1)), "xvector.tdnn.linear", (1, 2))
    for number, (count, dilation) in enumerate(_BLOCKS, 1):
        for name in (f"xvector.block{number}.tdnnd{index + 1}" for index in range(count)):
            inner = rectified(rectified(x, f"{name}.nonlinear1.batchnorm"), f"{name}.linear1")
            context = rectified(operate("GlobalAveragePool", inner), f"{name}.cam_layer.linear1")
            gate = operate("Sigmoid", convolve(context, f"{name}.cam_layer.linear2"))
            local = convolve(inner, f"{name}.cam_layer.linear_local", dilation=dilation)
            x = operate("Concat", x, operate("Mul", local, gate), axis=1)
        x = convolve(rectified(x, f"xvector.transit{number}.nonlinear.batchnorm"), f"xvector.transit{number}.linear")
    return rectified(x, "xvector.out_nonlinear.batchnorm")


def _run_in_torch(layers: _Layers, device: str, banks: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Run batches padded to one length. The padding is masked, so that each segment comes out as it would alone."""
    import torch

    for some in (banks[first : first + _GPU_BATCH] for first in range(0, len(banks), _GPU_BATCH)):
        padded = np.array([np.pad(bank, ((0, 0), (0, LONGEST_FRAMES - bank.shape[1]))) for bank in some])[:, None]
        is_own = np.array([np.arange(LONGEST_FRAMES) < bank.shape[1] for bank in some], np.float32)[:, None, None]
        operate = partial(_operate_in_torch, torch.tensor(is_own, device=device))
        found = _forward(operate, layers, torch.tensor(padded, device=device)).cpu().numpy()
        yield from (x[:, 0, : (bank.shape[1] + 1) // 2] for x, bank in zip(found, some, strict=True))


def _operate_in_torch(is_own: _Tensor, operator: str, x: _Tensor, *others: _Tensor, **given: Any) -> _Tensor:
    import torch

    is_own = is_own[..., :: LONGEST_FRAMES // x.shape[3]]
    match operator:
        case "Conv":
            x = x * is_own if given["pads"][1] else x
            return torch.conv2d(x, *others, given["strides"], given["pads"][:2], given["dilations"], given["group"])  # type: ignore[call-overload]
        case "GlobalAveragePool":
            return (x * is_own).sum(3, keepdim=True) / is_own.sum(3, keepdim=True)
        case "Concat":
            return torch.cat([x, *others], given["axis"])
    return getattr(torch, operator.lower())(x, *others)
