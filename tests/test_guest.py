"""The package leaves the user's process, threads and compiled cache in good order."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import joblib
import pytest
from pandas.testing import assert_frame_equal
from threadpoolctl import threadpool_info, threadpool_limits

import smchoice as smc
from smchoice import parallel

FIT = (
    "data = smc.datasets.laptops()[:240]\n"
    "smc.{}.from_formula('choice ~ price', data, task='task', person='id'{}).fit()"
)
# The smallest kernel that has a helper in another file.
SOLVE = (
    "import numpy as np; from smchoice.tastes.classes.kernel import damped_steps\n"
    "one = np.ones((1, 1, 1)); print(damped_steps(4 * one, 0 * one, one[0], one[0, 0])[0].item())"
)


def run(code, cwd=None, **environment):
    command = [sys.executable, "-c", f"import smchoice as smc\n{code}"]
    return subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )


@pytest.fixture
def installed(tmp_path):
    """A copy of the package that has compiled nothing."""
    source, ignore = Path(smc.__file__).parent, shutil.ignore_patterns("__pycache__")
    return Path(shutil.copytree(source, tmp_path / "smchoice", ignore=ignore))


def test_an_edit_to_a_helper_reaches_the_kernels(installed):
    assert float(run(SOLVE, installed.parent).stdout) == 0.25
    assert "compiling" not in run(SOLVE, installed.parent).stderr
    helper = installed / "kernels/algebra.py"
    helper.write_text(helper.read_text().replace("/= root[a, a]", "/= 2 * root[a, a]"))
    assert float(run(SOLVE, installed.parent).stdout) == 0.0625


def test_no_writable_cache_is_needed(installed):
    # Files in the folders' places stop even root.
    for folder in (installed / "tastes/classes/__pycache__", home := installed.parent / "home"):
        folder.touch()
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(home))
    assert float(run(SOLVE, installed.parent, **places).stdout) == 0.25


def test_other_numba_code_and_no_stderr():
    own = "import numba; smc.MixedLogit; exec('def f(x): return x', s := {}); numba.njit(s['f'])(1)"
    assert (
        run(
            f"{own}\nimport sys; sys.stderr = None\n" + FIT.format("ConditionalLogit", "")
        ).returncode
        == 0
    )


def test_disabled_compiling_is_explained():
    found = run(FIT.format("MixedLogit", ", random='price'"), NUMBA_DISABLE_JIT="1")
    assert "ChoiceDataError" in found.stderr and "NUMBA_DISABLE_JIT" in found.stderr


def test_blas_has_one_thread_during_a_fit_and_its_own_after(logit):
    def blas():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    seen = []
    with threadpool_limits(2):
        before = blas()
        logit.model.fit(callback=lambda params: seen.append(blas()))
        assert (seen[0], blas()) == ({1}, before)


def test_joblibs_limits(monkeypatch):
    for n_jobs in (1, 3):
        with joblib.parallel_config(n_jobs=n_jobs):
            assert parallel.n_threads() == n_jobs
            with parallel.threads(2):
                assert parallel.n_threads() == 2
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert parallel.n_threads() == 1


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("backend", ["sequential", "threading", "loky", "multiprocessing"])
def test_every_backend_gives_the_same_resamples(logit, backend):
    expected = logit.bootstrap(4)[2]
    with joblib.parallel_config(backend=backend, n_jobs=2):
        assert_frame_equal(logit.bootstrap(4)[2], expected)
