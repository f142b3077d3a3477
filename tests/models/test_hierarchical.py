import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import smchoice as smc
from helpers import FORMULA, PANEL, RANDOM, case_model, derivative, reference_case, reference_csv
from smchoice.estimation.hamiltonian import Leap
from smchoice.kernels.lanes import LANES
from smchoice.tastes.bayes import chains, prior

short_chains = pytest.mark.filterwarnings("ignore:The chains have not mixed")


def model(data, formula=FORMULA, **keywords):
    return smc.HierarchicalLogit.from_formula(
        formula, data, **PANEL | {"random": RANDOM} | keywords
    )


def sampler_of(built, chains=None):
    return built._samplers(chains, np.random.default_rng(0))[0][0]


@pytest.fixture(scope="module")
def bayes():
    return model(smc.datasets.laptops(), correlated=False).fit()


def test_default_fit_mixes_and_agrees_with_maximum_likelihood(bayes, mixed):
    assert bayes.converged and bayes.rhat.max() < 1.01 and bayes.ess.min() > 400
    assert list(bayes.params.index) == list(mixed.params.index)
    assert ((bayes.params - mixed.params).abs() < 0.25 * mixed.bse).all()
    np.testing.assert_allclose(bayes.bse, mixed.bse, rtol=0.15)
    np.testing.assert_allclose(bayes.conditional_means(), mixed.conditional_means(), atol=0.09)
    np.testing.assert_allclose(np.diag(bayes.cov_params()), bayes.bse**2)
    np.testing.assert_allclose(np.diag(bayes.cov_re), (bayes.draws**2).mean().iloc[6:])
    np.testing.assert_allclose(bayes.random_summary()["sd"], bayes.params.iloc[6:], rtol=0.01)


def test_pooled_conditionals_give_back_the_population(bayes):
    means, sds = bayes.conditional_means()[RANDOM], bayes.conditional_sds()[RANDOM]
    np.testing.assert_allclose(means.mean(), bayes.params[RANDOM], atol=0.01)
    np.testing.assert_allclose(means.var() + (sds**2).mean(), np.diag(bayes.cov_re), rtol=0.04)
    assert list(bayes.shrinkage().index) == RANDOM


def test_fixed_coefficients_keep_their_posterior(bayes):
    own = bayes.conditional_intervals().loc[(7, "ram[T.16]")]
    assert own["mean"] == pytest.approx(bayes.params["ram[T.16]"])
    assert own["sd"] == pytest.approx(bayes.bse["ram[T.16]"], rel=1e-3)
    np.testing.assert_allclose(
        own[["lower", "upper"]], bayes.conf_int().loc["ram[T.16]"], atol=0.02
    )


def test_persons_given_as_new_get_what_the_chains_gave_them(bayes, laptops):
    new = bayes.conditional_means(laptops.query("id <= 10"))
    np.testing.assert_allclose(new, bayes.conditional_means().loc[:10], atol=0.07)


def test_shares_agree_with_maximum_likelihood(bayes, mixed, laptops):
    ours, theirs = (fit.shares(laptops.iloc[:3]) for fit in (bayes, mixed))
    np.testing.assert_allclose(ours, theirs, atol=0.006)
    np.testing.assert_allclose(ours["se"], theirs["se"], rtol=0.15)


@short_chains
def test_a_ratio_of_fixed_coefficients_has_no_spread_over_persons(small):
    table = model(small, random=["brand"]).fit(20, 20).wtp("price")
    assert table.loc["ram[T.16]", "5%"] == pytest.approx(table.loc["ram[T.16]", "95%"])
    assert table.loc["ram[T.16]", "se"] > 0.05


@short_chains
def test_camera_agrees_with_bayesm():
    case = reference_case("camera_hb")
    fit = case_model(smc.HierarchicalLogit, case, prior=smc.InverseWishart(13, 13, 0.01)).fit(
        200, 60
    )
    # That one chain's own error reaches a quarter of a posterior sd. See tests/outside too.
    assert ((fit.params - pd.Series(case["params"])) / fit.bse).abs().max() < 0.4
    np.testing.assert_allclose(fit.bse[list(case["se"])], list(case["se"].values()), rtol=0.25)
    means, sds = (
        reference_csv(f"data/ref_camera_hb_person_{which}.csv").set_index("id")
        for which in ("means", "sds")
    )
    # bayesm's 1,000 draws of a person are worth a few hundred independent ones.
    assert np.sqrt((((fit.conditional_means() - means) / sds) ** 2).mean(axis=None)) < 0.1
    assert (fit.conditional_sds() / sds).mean(axis=None) == pytest.approx(1, abs=0.02)


def tiny_study(rng, n_persons=3, n_tasks=3):
    x = rng.normal(size=(n_persons, n_tasks, 2, 4))
    data = pd.DataFrame(np.indices(x.shape[:3]).reshape(3, -1).T, columns=["id", "task", "alt"])
    data[list("abcd")] = x.reshape(-1, 4)
    return data.assign(choice=1 - data["alt"]), x[:, :, 0] - x[:, :, 1]


def draw_default_prior(rng, count, differences):
    """With a fixed, b and c correlated, and d lognormal: means, sds and the correlation."""
    second = np.einsum("ptk,ptm->km", differences, differences) / differences[..., 0].size
    scales = np.sqrt(np.diag(second))
    linear = stats.multivariate_t(np.zeros(3), np.linalg.inv(second[:3, :3]), 1).rvs(count, rng)
    mean = np.column_stack([linear, rng.normal(-np.log(scales[3]), 0.7, count)])
    spread = np.append(0.5 / scales[1:3], 0.4) * np.sqrt(rng.exponential(5, (count, 3)))
    cov = stats.invwishart(6, np.eye(2)).rvs(count, rng)
    sd = np.sqrt(np.column_stack([np.einsum("ijj->ij", cov), 1 / rng.chisquare(5, count)]))
    return mean, sd * spread, cov[:, 0, 1] / sd[:, :2].prod(axis=1)


@short_chains
def test_posterior_matches_weighted_draws_from_the_prior(monkeypatch):
    """On a tiny study the posterior is the prior's draws, weighted by their likelihood."""
    narrow = {"LOG_MEAN_SD": 0.7, "SPREAD": 0.5, "LOG_SPREAD": 0.4}
    for name, value in narrow.items():
        monkeypatch.setattr(prior, name, value)
    rng, count = np.random.default_rng(0), 1_000_000
    data, differences = tiny_study(rng, n_tasks=4)
    mean, sd, corr = draw_default_prior(rng, count, differences)
    z = rng.normal(size=(3, count, 3))
    z[..., 1] = corr * z[..., 0] + np.sqrt(1 - corr**2) * z[..., 1]
    beta = mean + np.pad(sd * z, [(0, 0), (0, 0), (1, 0)])
    beta[..., 3] = np.exp(beta[..., 3].clip(max=60))
    weights = special.expit(beta @ differences.mT).prod(axis=(0, 2))

    random = {"b": "normal", "c": "normal", "d": "lognormal"}
    fit = model(data, "choice ~ a + b + c + d", random=random, correlated=["b", "c"]).fit(500, 100)
    root = fit.model.layout.split(np.concatenate(fit._posterior.draws))[1]
    ours = np.column_stack([fit.draws, root[:, 1, 0] / fit.draws["sd.c"]])
    for found, exact in zip(ours.T, np.column_stack([mean, sd, corr]).T, strict=True):
        levels = [0.1, 0.5, 0.9]
        below = [np.average(exact < limit, weights=weights) for limit in np.quantile(found, levels)]
        np.testing.assert_allclose(below, levels, atol=0.03)


@pytest.mark.parametrize("n_chains", [8, 32])
def test_joint_distribution(n_chains):
    """Geweke's test: sweeps that alternate with new choices must leave the prior as it is."""
    rng = np.random.default_rng(0)
    data, differences = tiny_study(rng, n_tasks=4)
    scale = np.array([[5.0, 2.0], [2.0, 4.0]])
    built = model(data, "choice ~ a + b", random=None, prior=smc.InverseWishart(7, scale, 2))
    sampler, kept = sampler_of(built, n_chains), []
    list(sampler.warm_up(30))
    block, layout = sampler.blocks[0], built.layout
    for _ in range(1200):
        beta = sampler.coefficients()[..., 0]
        utility = np.einsum("ptk,pk->pt", differences[..., :2], beta)
        is_first = (rng.logistic(size=utility.shape) < utility).ravel()
        rivals = np.where(is_first, -1, 1) * differences.reshape(-1, 4).T[:2]
        if n_chains == 32:
            block.panel.relative[:, 1::2] = rivals
        else:  # The three persons are abreast, beside a filler.
            block.panel.relative.view(float).reshape(2, -1, 4)[:, 1::2, :3] = rivals.reshape(
                2, 3, -1
            ).mT
        sampler.sweep()
        kept.append(layout.means_and_sds(sampler.params)[0])
    mean, sd = np.hsplit(np.array(kept), 2)
    variances = stats.invgamma(3, scale=np.diag(scale) / 2)
    ranks = np.hstack([stats.norm.cdf(mean * np.sqrt(2) / sd), variances.cdf(sd**2)])
    for values, expected in [(ranks, 1 / 2), (abs(ranks - 1 / 2), 1 / 4)]:
        error = values.std(axis=0) / np.sqrt(chains.diagnose(values[None])[1])
        assert (error < 0.03).all() and (abs(values.mean(axis=0) - expected) < 3.5 * error).all()


@pytest.mark.parametrize("belief", [None, smc.InverseWishart()])
def test_gradient_of_the_population_move(small, belief):
    random = {"brand": "normal", "ram[T.32]": "normal", "price": "neg_lognormal"}
    data = small.assign(age=small.id % 7)
    built = model(data, random=random, correlated=["brand", "price"], means="~ age", prior=belief)
    sampler = sampler_of(built)
    list(sampler.warm_up(5))

    def at(position):
        return sampler.evaluate(np.tile(position, (LANES, 1)), Leap(0.0, 0.0))

    position = 1.05 * sampler.position[0]
    expected = derivative(lambda x: at(x)[0][0], position, 1e-6)
    np.testing.assert_allclose(at(position)[1][0], expected, rtol=1e-5, atol=1e-5)


@short_chains
def test_intervals_cover_the_true_coefficients():
    covered = []
    for seed in range(10):
        data, true = smc.datasets.simulate_laptops(100, seed=seed)
        limits = model(data).fit(16, 24, seed=seed).conditional_intervals()
        truth = true[RANDOM].stack()
        covered += list(truth.between(*limits.loc[truth.index, ["lower", "upper"]].to_numpy().T))
    # A study's coverage has an sd of 0.03, so this is three standard errors around 93% to 95%.
    assert 0.90 < np.mean(covered) < 0.98


@short_chains
def test_same_draws_for_any_threads_row_order_and_units(laptops):
    first = model(laptops).fit(8, 8, n_jobs=1)
    shuffled = model(laptops.sample(frac=1, random_state=0)).fit(8, 8, n_jobs=3)
    np.testing.assert_allclose(shuffled.draws, first.draws, atol=1e-6)
    pd.testing.assert_frame_equal(
        first.model.fit(8, 8, n_jobs=3).draws, first.draws, rtol=0, atol=0
    )
    rescaled = model(laptops.assign(price=laptops["price"] * 1e6)).fit(8, 8).draws
    rescaled[["price", "sd.price"]] *= 1e6
    np.testing.assert_allclose(rescaled, first.draws, atol=1e-6)
    assert not first.model.fit(8, 8, seed=1).draws.equals(first.draws)


@short_chains
def test_default_prior_lets_a_small_variance_be_small():
    data, _ = smc.datasets.simulate_laptops(200, sds={"ram[T.32]": 0}, seed=1)
    default, wishart = (model(data, prior=p).fit(40, 40) for p in (None, smc.InverseWishart()))
    assert default.conf_int().loc["sd.ram[T.32]", 0] < 0.15
    assert wishart.conf_int().loc["sd.ram[T.32]", 0] > 0.4


@short_chains
def test_frequency_weights_repeat_persons(small):
    small["n"] = small["id"] % 3
    copies = [small[small["n"] > k].assign(id=lambda d, k=k: 2 * d["id"] + k) for k in range(2)]
    weighted, repeated = (
        model(small, freq_weights="n").fit(8, 8),
        model(pd.concat(copies)).fit(8, 8),
    )
    assert (weighted.nobs, weighted.n_persons) == (repeated.nobs, repeated.n_persons)
    np.testing.assert_allclose(weighted.draws, repeated.draws, atol=1e-5)
    means = weighted.conditional_means()
    np.testing.assert_allclose(means.loc[4], repeated.conditional_means().loc[8], atol=1e-5)
    np.testing.assert_allclose(
        means.loc[3], repeated.conditional_means(small[48:72]).loc[3], 0, 0.05
    )


@short_chains
def test_outside_option_availability_and_no_persons(small):
    data = small.query("alt < 3").assign(
        open=lambda d: d.eval("choice == 1 or alt == 1 or price < 2")
    )
    keywords = {"task": "task", "outside_option": True, "available": "open"}
    data = data.assign(task=data["id"] * 10 + data["task"])
    logit = smc.ConditionalLogit.from_formula(FORMULA, data, **keywords).fit()
    fit = model(data, person=None, random=["screen"], **keywords).fit(30, 40)
    assert fit.n_persons == len(fit.conditional_means()) == 640
    assert ((fit.params - logit.params) / logit.bse).abs().max() < 1.5


@short_chains
def test_persons_abreast_get_what_they_get_alone(small):
    data = small.query("task <= 8 - id % 3").assign(age=lambda d: d.id % 5)
    built = model(
        data, random={"brand": "normal", "price": "neg_lognormal"}, means={"brand": "~ age"}
    )
    assert sampler_of(built, 8).n_chains == 8
    abreast, alone = built.fit(160, 40, chains=8), built.fit(40, 40)
    np.testing.assert_allclose((abreast.params - alone.params) / alone.bse, 0, atol=0.25)
    gaps = (abreast.conditional_means() - alone.conditional_means()) / alone.conditional_sds()
    assert np.sqrt((gaps**2).mean(axis=None)) < 0.08


def test_unmixed_chains_warn_and_say_so(small):
    with pytest.warns(smc.EstimationWarning, match="have not mixed"):
        fit = model(small).fit(n_samples=10, n_warmup=5, chains=1)
    assert not fit.converged and fit.rhat.notna().all()
    assert "have not mixed" in str(fit.summary()) and "have not mixed" in str(fit.summary2())


@short_chains
def test_persons_draws_are_thinned_whatever_the_chains(small, monkeypatch):
    monkeypatch.setattr(chains, "MOST_KEPT", 300)
    fit = model(small).fit(50, 10, chains=LANES + 3)
    assert fit.draws.shape == (50 * (LANES + 3), 9)
    assert 150 <= fit._posterior.person_draws.shape[2] <= 300
    assert fit.conditional_means().shape == (80, 6)


@short_chains
def test_results_survive_saving(small):
    fit = model(small, prior=smc.InverseWishart(6, [1, 2, 3])).fit(10, 10, chains=4)
    loaded = pickle.loads(pickle.dumps(fit))
    assert str(loaded.summary()) == str(fit.summary())
    pd.testing.assert_frame_equal(loaded.conditional_means(), fit.conditional_means())
    pd.testing.assert_series_equal(loaded.model.fit(10, 10, chains=4).params, fit.params)
    loaded.remove_data()
    loaded = pickle.loads(pickle.dumps(loaded))
    pd.testing.assert_series_equal(loaded.predict(small[:24]), fit.predict(small[:24]))
    with pytest.raises(smc.ChoiceDataError, match="remove_data"):
        loaded.conditional_means()


@pytest.mark.filterwarnings(r"ignore:\s*ArviZ")
def test_arviz_gives_the_same_diagnostics(bayes):
    arviz = pytest.importorskip("arviz")
    assert float(arviz.rhat(bayes.to_arviz())["sd.price"]) == pytest.approx(bayes.rhat["sd.price"])


def test_trace_plot(bayes):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    figure = bayes.plot_trace()
    assert len(figure.axes) == 9 and len(figure.axes[0].lines) == bayes.chains
    own, ax = pyplot.subplots()
    assert bayes.plot_trace("price", ax=ax) is own and ax.get_title().startswith("price")
    with pytest.raises(smc.ChoiceDataError, match="one for each"):
        bayes.plot_trace(ax=ax)
    pyplot.close("all")


@pytest.mark.parametrize(
    ("keywords", "options", "message"),
    [
        ({"weights": "id"}, {}, "sampling weights"),
        ({"random": {"price": "uniform"}}, {}, "MixedLogit has more"),
        ({"random": {"price": "lognormal"}}, {}, "neg_lognormal"),
        ({"prior": "flat"}, {}, "InverseWishart"),
        ({"prior": smc.InverseWishart(2)}, {}, "above 2"),
        ({"prior": smc.InverseWishart(5, np.eye(2))}, {}, "3 x 3"),
        ({"prior": smc.InverseWishart(5, -1)}, {}, "positive"),
        ({}, {"chains": 0}, "chains"),
        ({}, {"n_samples": 10**6}, "limit"),
    ],
)
def test_refusals(small, keywords, options, message):
    with pytest.raises(smc.ChoiceDataError, match=message):
        model(small, **keywords).fit(**options)


def test_a_slash_in_a_name_reaches_arviz(small):
    with pytest.warns(smc.EstimationWarning, match="not mixed"):
        fit = model(small, "choice ~ I(price / 2)", random=None).fit(8, 0)
    assert len(fit.to_arviz().posterior.data_vars) == 2
