"""Saved results open whole: in a new process, and from every released format."""

import gzip
import io
import pickle
import pickletools
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from every_model import every_model
from numpy.testing import assert_allclose

import smchoice as smc
from helpers import FORMULA, PANEL, RANDOM
from smchoice import storage

SAVED = Path(__file__).parents[1] / "saved"
TRANSFORMED = "choice ~ brand + C(ram) + center(np.log(price))"


def reopened(results, **keywords):
    file = io.BytesIO()
    results.save(file, **keywords)
    file.seek(0)
    return type(results).load(file)


@every_model()
def test_everything_comes_back(case, small):
    results = case.fit(small, "choice ~ C(brand) + price + center(np.log(price))")
    loaded = reopened(results)
    assert type(loaded) is type(results)
    assert str(loaded.summary()) == str(results.summary())
    pd.testing.assert_frame_equal(loaded.conditional_means(), results.conditional_means())
    if hasattr(results, "predict"):
        pd.testing.assert_series_equal(loaded.predict(small[:9]), results.predict(small[:9]))
        pd.testing.assert_series_equal(loaded.predict(), results.predict())


@every_model()
def test_a_pickle_holds_plain_data(case, small):
    opcodes = [code.name for code, _, _ in pickletools.genops(pickle.dumps(case.fit(small)))]
    assert opcodes.count("STACK_GLOBAL") == 1


@every_model(but=["IndividualLogit"])
def test_remove_data_keeps_the_summary_and_prediction(case, small):
    results = case.fit(small)
    summary, predicted, size = (
        results.summary(),
        results.predict(small[:9]),
        len(pickle.dumps(results)),
    )
    loaded = reopened(results, remove_data=True)
    assert len(pickle.dumps(loaded)) < size
    assert str(loaded.summary()) == str(summary)
    assert_allclose(loaded.predict(small[:9]), predicted)
    with pytest.raises(smc.ChoiceDataError, match="remove_data"):
        loaded.predict()


@pytest.mark.parametrize(
    "keywords", [{"correlated": True}, {"draws": "halton", "n_draws": 50}, {"wtp_space": "price"}]
)
def test_the_likelihood_comes_back(laptops, keywords):
    results = smc.MixedLogit.from_formula(
        FORMULA, laptops, **PANEL, random=RANDOM[:2], **keywords
    ).fit()
    loaded = reopened(results)
    assert loaded.model.loglike(loaded.params) == pytest.approx(results.llf, abs=1e-9)
    pd.testing.assert_frame_equal(loaded.conditional_means(), results.conditional_means())


def test_a_new_process(laptops, tmp_path):
    model = smc.MixedLogit.from_formula(TRANSFORMED, laptops, **PANEL, random=["brand[T.Apple]"])
    results = model.fit()
    results.save(tmp_path / "fit.pickle")
    script = (
        "import pickle; results = pickle.load(open('fit.pickle', 'rb')); import smchoice as smc\n"
        "print(*results.predict(smc.datasets.laptops()[:3]), *results.conditional_means().loc[7])"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    expected = [*results.predict()[:3], *results.conditional_means().loc[7]]
    assert_allclose(np.array(output.split(), float), expected)


def test_a_function_that_is_gone_costs_only_new_data(small):
    def half(x):
        return x / 2

    results = smc.ConditionalLogit.from_formula("choice ~ half(price)", small, **PANEL).fit()
    loaded = reopened(results)
    assert_allclose(loaded.predict(), results.predict(small))
    with pytest.raises(smc.ChoiceDataError, match="Define 'half'"):
        loaded.predict(small)


def test_a_later_format_is_refused():
    with pytest.raises(smc.ChoiceDataError, match="Upgrade"):
        storage.restore({"format": storage.FORMAT + 1})


@pytest.mark.parametrize("file", sorted(SAVED.glob("*.gz")), ids=lambda file: file.name)
def test_released_formats_open(file):
    """Each file was written in its format. Never rewrite one: migrate what it holds."""
    results, expected = pickle.loads(gzip.decompress(file.read_bytes()))
    assert_allclose(results.params, expected["params"])
    assert_allclose(results.bse, expected["bse"])
    assert "brand[T.Apple]" in str(results.summary())
    # Later releases may integrate in other ways, so these agree to simulation error.
    assert_allclose(results.conditional_means(), expected["conditional_means"], atol=0.03)
    if "predict" in expected:
        new = smc.datasets.laptops()[:9].assign(odd=1, shop=1)
        assert_allclose(results.predict(new), expected["predict"], atol=0.003)


def test_a_failed_save_keeps_the_old_file(logit, tmp_path, monkeypatch):
    logit.save(file := tmp_path / "fit.pickle")

    def disk_full(results, stream, **options):
        stream.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(pickle, "dump", disk_full)
    with pytest.raises(OSError, match="No space"):
        logit.save(file)
    assert smc.load(file).llf == logit.llf
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[:5000], lambda b: b"", lambda b: b[:9000] + bytes([b[9000] ^ 1]) + b[9001:]],
)
def test_a_damaged_file_is_named(logit, damage):
    with pytest.raises(smc.ChoiceDataError, match="damaged"):
        smc.load(io.BytesIO(damage(pickle.dumps(logit))))


def test_a_class_that_is_gone_opens_as_its_parent(small):
    class Local(smc.ConditionalLogit):
        pass

    with pytest.warns(smc.EstimationWarning, match="Local is not defined"):
        loaded = reopened(Local.from_formula(FORMULA, small, **PANEL).fit())
    assert type(loaded.model) is smc.ConditionalLogit


def test_a_renamed_attribute_keeps_its_key(monkeypatch):
    for table in ("SCHEMAS", "_TAGS"):
        monkeypatch.setattr(storage, table, dict(getattr(storage, table)))
    saved = storage.encode(storage.schema("point", "x")(namedtuple("Old", "x"))(1))
    storage.schema("point", "x", x="across")(namedtuple("New", "across"))
    assert storage.decode(saved).across == 1
