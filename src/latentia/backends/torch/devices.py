"""Where torch computes."""

from typing import TYPE_CHECKING

from latentia.core.errors import InputError, import_extra

if TYPE_CHECKING:
    from torch import device


def resolve_device(name: "str | device") -> "device":
    """The torch device "cpu", "cuda" or "cuda:N". An absent GPU is an error, never a fall back to the CPU."""
    torch = import_extra("torch", "torch")
    kind, colon, index = str(name).partition(":")
    if kind not in ("cpu", "cuda") or (colon and not index.isdecimal()):
        raise InputError(f"device must be 'cpu', 'cuda' or 'cuda:N': got {name!r}")
    if kind == "cuda" and int(index or 0) >= (n_gpus := torch.cuda.device_count()):
        found = f"only {n_gpus} CUDA GPU(s)" if n_gpus else "no CUDA GPU"
        raise InputError(
            f"device={str(name)!r} is not available: torch {torch.__version__} finds {found}. "
            "Check the driver and torch's build, or use device='cpu'"
        )
    return torch.device(name)
