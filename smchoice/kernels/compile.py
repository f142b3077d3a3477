"""How kernels are compiled: once, into a cache on disk, and without the interpreter's lock."""

import sys
from collections.abc import Callable
from typing import Any

import numba.extending
from numba.core import event

# Division by zero gives inf, as in NumPy, and a multiply-add may be fused.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
# Entry points that nothing uses would only lengthen the first run.
_OPTIONS["no_cfunc_wrapper"] = True
_INTERNAL: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls."""
    return numba.njit(function, nogil=True, cache=True, **_OPTIONS)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(function, **_INTERNAL)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a short helper that is too hot for the cost of a call."""
    return numba.njit(function, forceinline=True, **_INTERNAL)


def intrinsic(function: Callable[..., Any]) -> Any:
    """Define a function for kernels by its instructions. Callers omit its first argument."""
    return numba.extending.intrinsic(function)


class _Notice(event.Listener):
    """Explains the wait, once. numba announces nothing that it finds in the cache."""

    is_said = False

    def on_start(self, started: Any) -> None:
        if not self.is_said and started.data["dispatcher"].__module__.startswith("smchoice."):
            self.is_said = True
            print("smchoice: compiling for this computer; later runs skip this.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())
