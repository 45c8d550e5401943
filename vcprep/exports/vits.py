"""The settings and memory use of VITS, the network that so-vits-svc-fork, RVC and Applio build on."""

MB = 2**20
_WORKSPACE = 1.3  # convolution workspaces and fragmentation, on top of the counted tensors

OPTIMISER: dict[str, object] = {
    "seed": 1234,
    "learning_rate": 1e-4,
    "betas": [0.8, 0.99],
    "eps": 1e-9,
    "lr_decay": 0.999875,
    "c_mel": 45,
    "c_kl": 1.0,
}
NETWORK: dict[str, object] = {
    "inter_channels": 192,
    "hidden_channels": 192,
    "filter_channels": 768,
    "n_heads": 2,
    "n_layers": 6,
    "kernel_size": 3,
    "resblock": "1",
    "resblock_kernel_sizes": [3, 7, 11],
    "resblock_dilation_sizes": [[1, 3, 5]] * 3,
    "upsample_initial_channel": 512,
    "use_spectral_norm": False,
    "gin_channels": 256,
}


def model_bytes(parameters: float) -> float:
    return 16 * parameters + 300 * MB  # weights, gradients and two moments; and the normalised copies of the weights


def item_bytes(frames: float) -> float:
    """Fitted to the tensors kept for the backward pass: 207, 316 and 617 MB at 200, 400 and 790 frames."""
    return _WORKSPACE * (115 + 0.38 * frames + 0.00032 * frames**2) * MB  # attention is the square
