"""Sobol points, safe to ask for from any thread."""

import threading

from scipy import stats

from smchoice.arrays import Array

# SciPy fills a shared table on first use, and a second thread would read it half filled.
_LOCK = threading.Lock()


def sobol(n_dimensions: int, count: int, seed: int | None) -> Array:
    """The first points, (count, dimensions), on a grid of 2^-30; scrambled if there is a seed."""
    with _LOCK:
        sequence = stats.qmc.Sobol(n_dimensions, scramble=seed is not None, seed=seed)
    return sequence.random_base2((count - 1).bit_length())[:count]
