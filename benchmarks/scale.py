"""How the default mixed logit grows with persons, draws, choice sets and threads.

Usage: python benchmarks/scale.py [persons] [draws] [shapes] [threads] [start]
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from common import LAPTOPS, PANEL, RANDOM, simulate

import smchoice as smc


def _fit(shape, n_jobs, keywords):
    for size in [(50, 5, 3), shape]:  # The first loads the compiled code.
        formula, data = simulate(*size, n_variables=10, n_random=5)
        start = time.perf_counter()
        random = [f"x{k}" for k in range(5)]
        model = smc.MixedLogit.from_formula(formula, data, **PANEL, random=random, **keywords)
        results = (
            model.fit(disp=False, n_jobs=n_jobs) if size == shape else model.loglike([0.5] * 15)
        )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return time.perf_counter() - start, peak, results.n_draws, results.converged


def report(shape, n_jobs=None, **keywords):
    """Fit in a process of its own, whose peak memory includes the data."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        seconds, peak, n_draws, converged = pool.submit(_fit, shape, n_jobs, keywords).result()
    assert converged
    persons, tasks, alts = shape
    print(
        f"{persons:,} persons x {tasks} tasks x {alts} alternatives, {n_draws} draws, "
        f"{n_jobs or 'all'} threads: {seconds:.2f} s, {peak:.2f} GB, "
        f"{1e9 * seconds / (persons * tasks * alts * n_draws):.0f} ns a row and draw",
        flush=True,
    )


def persons():
    report((10_000, 10, 4))
    report((100_000, 10, 4))


def draws():
    for n_draws in (256, 16_384):
        report((500, 10, 4), n_draws=n_draws)


def shapes():
    report((50_000, 1, 8))
    report((200, 4, 500))


def threads():
    for n_jobs in (1, 2):
        report((5_000, 10, 4), n_jobs)


def start():
    """What a script waits for, beyond importing statsmodels' base model."""
    script = f"""
import time, statsmodels.base.model
start = time.perf_counter()
import smchoice as smc
imported = time.perf_counter()
data = smc.datasets.laptops()
smc.MixedLogit.from_formula({LAPTOPS!r}, data, **{PANEL}, random={RANDOM}).fit(disp=False).bse
print(f"import {{imported - start:.3f}} s, with the fit {{time.perf_counter() - start:.2f}} s")
"""
    with tempfile.TemporaryDirectory() as cache:
        for label in ("first ever", "later", "later", "later"):
            print(label, end=": ", flush=True)
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", script], env=environment, check=True)


if __name__ == "__main__":
    for part in (persons, draws, shapes, threads, start):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
