"""How kernels are compiled and cached."""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba

from latentia.backends.numba.cache import KernelCache

if numba.config.DISABLE_JIT:
    raise ImportError(
        "latentia cannot run with NUMBA_DISABLE_JIT set: its kernels are partly written as LLVM "
        "instructions, which Python cannot run. Unset the variable, or set it to 0"
    )

# Sums may be reordered and fused, so that loops vectorise. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz"}
_OPTIONS = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., object]) -> Callable[..., Any]:
    """Compile a function that Python calls: serial, without the GIL, cached on disk."""
    # Numba's cache looks at the function's own file alone. With its helpers' checksum in the
    # name, an edit to one of them compiles the function again.
    function.__qualname__ += f"_{_checksum(function.__module__):08x}"
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable: compile in each process.
        compiled._cache = KernelCache(function)
    return compiled


def helper(function: Callable[..., object]) -> Callable[..., Any]:
    """Compile a function that only kernels call. Without a Python wrapper it compiles sooner."""
    return numba.njit(**_OPTIONS, no_cpython_wrapper=True, _nrt=False, forceinline=True)(function)


@cache
def _checksum(module_name: str) -> int:
    module = sys.modules[module_name]
    homes = {getattr(value, "__module__", None) or "" for value in vars(module).values()}
    imported = sorted(home for home in homes - {module_name} if home.startswith("latentia.backends.numba."))
    source = Path(module.__file__ or "").read_bytes()
    return zlib.crc32(source + repr([_checksum(home) for home in imported]).encode())
