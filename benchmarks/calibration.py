"""Simulation-based calibration (Talts et al. 2018), and the coverage of default intervals.

    python -m benchmarks.calibration [--share 0.1] [route …]

Each replication draws parameters from the prior with NumPy, simulates data, fits through the
package, and ranks the truth among the draws. If the posterior is right the ranks are uniform. The
bias needs no prior: under a flat one its rank is uniform whatever its true value. That holds only
for additive noise, so the families are calibrated without a bias. Thresholds cannot be
left out. They are drawn evenly from a wide range, and a data set is kept only if it has enough rows
at each level, which leaves the posterior far from the ends of that range.
"""

import argparse
import itertools
import warnings
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import numpyro.distributions as dist
from scipy import stats
from scipy.special import expit

import bayesreg as br
from bayesreg._core.hyperparameters import HalfStudentT
from bayesreg._data.formula.smooths import learned_smooth, smooth_basis
from bayesreg._engine.mcmc.run import Settings
from bayesreg._engine.mcmc.sample import sample
from bayesreg.models.horseshoe import slab_prior

from .hurdle import above_zero
from .measure import figure, heading, row, timed

FALSE_ALARM = 0.001
"""For each route, shared among its tests by Bonferroni's rule."""

KEPT, THINNING = 49, 6


class Route(NamedTuple):
    prior: str
    n: int
    p: int
    noise: str = "plain"
    replications: int = 1000
    custom: bool = False  # the first coefficient has a Gaussian prior of its own
    shared: float = 1.0  # the size of what all columns have in common
    groups: str = ""  # group terms, on g and h
    family: str = "gaussian"
    smooth: bool = False  # the last column enters as s(x, k=5)
    levels: tuple[int, int] = (5, 3)  # of g and h
    hurdle: bool = False  # a hurdle in x0 stands before the family
    nested: bool = False  # each level of h contains two of g
    positive: int = 0  # the number of first coefficients that cannot be negative
    measured: int = 0  # the number of first columns that have errors, up to two


ROUTES = {
    "flat, weighted": Route("flat", 8, 3, "weights"),
    "ridge, tall": Route("ridge", 12, 3),
    "ridge, wide": Route("ridge", 8, 70),
    "ridge, known σ_i": Route("ridge", 12, 3, "row_sigma"),
    "lasso, tall": Route("lasso", 12, 3),
    "lasso, wide": Route("lasso", 8, 70),
    "lasso, very wide": Route("lasso", 8, 1000, replications=300),
    "lasso, weighted": Route("lasso", 12, 3, "weights"),
    "elastic net, tall": Route("elastic net", 12, 3),
    "elastic net, wide": Route("elastic net", 8, 70),
    "lasso, own prior": Route("lasso", 12, 3, custom=True),
    "ridge, wide, own prior": Route("ridge", 8, 70, custom=True),
    "horseshoe, tall": Route("horseshoe", 20, 5),
    "horseshoe, wide": Route("horseshoe", 8, 70),
    "horseshoe, like columns": Route("horseshoe", 40, 24, shared=5.0),
    "lasso, Student-t": Route("lasso", 25, 3, "student"),
    "ridge, scatter": Route("ridge", 15, 2, "scatter"),
    "ridge, noise terms": Route("ridge", 25, 3, "terms"),
    "lasso, censored": Route("lasso", 25, 3, "censored", 500),
    "ridge, censored, groups": Route("ridge", 25, 2, "censored", 300, groups="(1 | g)"),
    "horseshoe, Student-t": Route("horseshoe", 25, 5, "student", replications=200),
    "ridge, slopes by group": Route("ridge", 20, 2, "weights", groups="(1 + x0 | g)"),
    "lasso, crossed groups": Route("lasso", 20, 3, groups="(1 | g) + (1 | h)"),
    "lasso, widely crossed": Route(
        "lasso", 300, 3, "weights", 250, groups="(1 | g) + (1 | h)", levels=(120, 105)
    ),
    "lasso, wide, groups": Route("lasso", 15, 60, groups="(1 | g)"),
    "horseshoe, groups": Route("horseshoe", 20, 5, groups="(1 | g)"),
    "lasso, Student-t, groups": Route(
        "lasso", 25, 2, "student", 200, groups="(1 + x0 | g) + (1 | h)"
    ),
    "ridge, nested groups": Route(
        "ridge",
        120,
        2,
        "weights",
        300,
        groups="(1 | g) + (1 + x0 | h)",
        levels=(60, 30),
        nested=True,
    ),
    "Poisson ridge, nested groups": Route(
        "ridge",
        120,
        2,
        "none",
        100,
        groups="(1 | g) + (1 | h)",
        family="poisson",
        levels=(60, 30),
        nested=True,
    ),
    "ridge, a smooth": Route("ridge", 20, 2, replications=500, smooth=True),
    "lasso, a smooth, Student-t": Route("lasso", 25, 2, "student", 200, smooth=True),
    "ridge, AR(1)": Route("ridge", 20, 2, "ar1", 500),
    "lasso, AR(1), a smooth, groups": Route(
        "lasso", 25, 2, "ar1", 200, groups="(1 | g)", smooth=True
    ),
    "ridge, AR(1), noise terms": Route("ridge", 25, 2, "ar1, terms", 500),
    "lasso, row_cov": Route("lasso", 12, 3, "row_cov"),
    "ridge, row_cov, scatter, groups": Route(
        "ridge", 15, 2, "row_cov, scatter", 200, groups="(1 | g)"
    ),
    "logistic ridge, own prior": Route("ridge", 25, 3, "none", 500, True, family="binomial"),
    "logistic ridge, wide": Route("ridge", 15, 70, "none", 300, True, family="binomial"),
    "logistic lasso, wide": Route("lasso", 15, 70, "none", 300, family="binomial"),
    "logistic lasso, trials, groups": Route(
        "lasso", 20, 2, "trials", 300, groups="(1 + x0 | g)", family="binomial"
    ),
    "logistic lasso, many rows": Route("lasso", 1000, 3, "none", 500, family="binomial"),
    "Poisson ridge, many rows, groups": Route(
        "ridge", 1000, 2, "none", 300, groups="(1 | g)", family="poisson"
    ),
    "logistic horseshoe": Route("horseshoe", 30, 5, "none", 300, family="binomial"),
    "Poisson elastic net": Route("elastic net", 15, 3, "none", 500, family="poisson"),
    "negative-binomial ridge": Route("ridge", 25, 3, "none", 500, family="negative_binomial"),
    "gamma lasso": Route("lasso", 20, 3, "none", 500, family="gamma"),
    "Poisson hurdle, groups": Route(
        "lasso", 40, 2, "none", 300, groups="(1 | g)", family="poisson", hurdle=True
    ),
    "Poisson hurdle, many rows": Route(
        "ridge", 2000, 3, "none", 300, family="poisson", hurdle=True
    ),
    "negative-binomial hurdle": Route(
        "ridge", 25, 3, "none", 500, family="negative_binomial", hurdle=True
    ),
    "gamma hurdle": Route("elastic net", 25, 3, "none", 500, family="gamma", hurdle=True),
    "beta ridge": Route("ridge", 15, 2, "none", 500, family="beta"),
    "beta ridge, groups": Route("ridge", 20, 2, "none", 300, groups="(1 | g)", family="beta"),
    "positive ridge": Route("ridge", 12, 3, replications=500, positive=3),
    "positive ridge, wide": Route("ridge", 8, 70, replications=300, positive=70),
    "partly positive lasso, own prior": Route("lasso", 12, 3, "plain", 500, True, positive=2),
    "positive elastic net, groups": Route(
        "elastic net", 20, 3, "weights", 300, groups="(1 | g)", positive=3
    ),
    "positive logistic lasso": Route("lasso", 15, 3, "trials", 500, family="binomial", positive=3),
    "ridge, errors in x": Route("ridge", 20, 2, replications=500, measured=1),
    "lasso, errors in two columns, scatter": Route("lasso", 30, 3, "scatter", 300, measured=2),
    "ordinal lasso": Route("lasso", 25, 3, "none", 500, family="ordinal"),
    "ordinal horseshoe": Route("horseshoe", 30, 5, "none", 300, family="ordinal"),
    "ordinal ridge, groups, a smooth": Route(
        "ridge", 40, 2, "none", 300, groups="(1 | g)", family="ordinal", smooth=True
    ),
    "ordinal elastic net, many rows": Route("elastic net", 1000, 3, "none", 300, family="ordinal"),
    "spike and slab, tall": Route("spike and slab", 15, 5, "weights", 500),
    "spike and slab, wide": Route("spike and slab", 12, 40, replications=500, shared=2.0),
}


def _elastic(random, size):
    """From exp(−|t|/2 − t²/4): |t| is Normal(−1, 2), cut off below zero."""
    sizes = stats.truncnorm.rvs(2**-0.5, np.inf, -1, 2**0.5, size, random_state=random)
    return sizes * random.choice([-1, 1], size)


def _true_columns(random, exact, count):
    """Columns from their population, with its true parameters and their priors."""
    n, width = len(exact), exact.shape[1] + 1
    U = np.linalg.qr(np.column_stack([np.ones(n), exact]))[0] * n**0.5
    sds, r = np.exp(0.3 * random.normal(size=count)), random.uniform(-1, 1)
    root = sds[:, None] * np.array([[1, 0], [r, np.sqrt(1 - r**2)]])[:count, :count]
    true = U @ random.normal(size=(width, count)) + random.normal(size=(n, count)) @ root.T
    # Like the intercept, the level of each column is calibrated by a nearly flat prior.
    spread = np.tile(np.append(100.0, np.ones(width - 1)), count)
    priors = {"true_mean": dist.Normal(0.0, spread), "true_sd": dist.LogNormal(0 * sds, 0.3)}
    return true, {"true_sd": sds} | ({"true_corr": np.array([r])} if count > 1 else {}), priors


def replicate(route, seed):
    """The rank, from 0 to `KEPT`, of each true quantity among the draws, or None if not kept."""
    random = np.random.default_rng([seed, route.n, route.p])
    n, p = route.n, route.p
    X = random.normal(size=(n, p)) + route.shared * random.normal(size=(n, 1)) + 1.0
    truth, options, rows, noise = {"intercept": 2.0}, {}, {}, {}
    replaced = {}  # the default priors that take their size from the data
    if k := route.measured:
        X[:, :k], population, replaced = _true_columns(random, X[:, k:], k)
        truth |= population

    if route.noise == "censored":  # The limits break the symmetry that calibrates a flat intercept.
        truth, options = {}, {"intercept": False}
    if linked := route.family != "gaussian":
        truth, options, X = (
            {},
            {"family": route.family, "intercept": route.family == "ordinal"},
            X / 2,
        )

    def learned(name, median, spread):
        if linked:  # as by default
            truth[name] = 1.5 * median * abs(random.normal())
            return dist.HalfNormal(1.5 * median)
        truth[name] = median * np.exp(spread * random.normal())
        return dist.LogNormal(np.log(median), spread)

    if route.noise in ("row_sigma", "scatter"):
        scale = rows["row_sigma"] = random.uniform(0.3, 1.5, n)
    elif "row_cov" in route.noise:
        shared = random.normal(size=(n, 2)) * 0.6
        rows["row_cov"] = shared @ shared.T + np.diag(random.uniform(0.1, 0.5, n))
        scale = np.ones(n)
    elif linked:
        scale = 1.0
    elif route.prior == "flat":  # Jeffreys' prior, which calibrates for any true σ
        truth["sigma"], scale = 1.7, np.full(n, 1.7)
    else:
        options["sigma"] = learned("sigma", 1.0, 0.6)
        scale = np.full(n, truth["sigma"])
    if route.noise == "weights":
        rows["weights"] = random.uniform(0.2, 5, n)
        scale = scale / np.sqrt(rows["weights"])
    if route.noise == "scatter":
        noise["scatter"] = learned("scatter", 0.7, 0.7)
        scale = np.hypot(scale, truth["scatter"])
    if "terms" in route.noise:
        noise["terms"], truth["noise_coef"] = [0], random.normal(size=1) / X[:, 0].std()
        scale = scale * np.exp((X[:, 0] - X[:, 0].mean()) * truth["noise_coef"])
    errors = random.normal(size=n)
    if "row_cov" in route.noise:
        errors = np.linalg.cholesky(rows["row_cov"]) @ errors
    if route.noise == "row_cov, scatter":
        noise["scatter"] = learned("scatter", 0.7, 0.7)
        errors += truth["scatter"] * random.normal(size=n)
    if route.noise == "student":
        noise["nu"] = learned("nu", 5.0, 0.5)
        errors = random.standard_t(truth["nu"], n)
    options["noise"] = (br.StudentNoise if "nu" in noise else br.NormalNoise)(**noise)

    levels, varying = {}, {}  # for each effect: its rows' levels, and the column that it multiplies
    for name, count in zip("gh", route.levels, strict=True):
        if f"| {name})" not in route.groups:
            continue
        levels[name] = np.r_[np.arange(count), random.integers(count, size=n - count)]
        if route.nested and name == "h":
            levels[name] = levels["g"] // 2
        scales, z = options.setdefault("group_scale", {}), random.normal(size=(2, count))
        scales[name] = learned(f"sd {name}", 0.8, 0.8)
        truth[f"1 | {name}"], varying[f"1 | {name}"] = truth[f"sd {name}"] * z[0], (levels[name], 1)
        if f"x0 | {name}" in route.groups:
            site, r = f"x0 | {name}", random.uniform(-1, 1)
            scales[site], truth[f"corr {name}"] = learned(f"sd {site}", 0.5, 0.8), np.array([r])
            truth[site] = truth[f"sd {site}"] * (r * z[0] + np.sqrt(1 - r**2) * z[1])
            varying[site] = levels[name], X[:, 0]

    if "ar1" in route.noise:  # Some steps are missing, and each level of g is a series.
        rho, time = random.uniform(-1, 1), random.permutation(n + 5)[:n]
        series = levels.get("g", np.zeros(n))
        within = rho ** np.abs(time[:, None] - time) * (series[:, None] == series)
        errors, truth["rho"] = np.linalg.cholesky(within) @ errors, rho
        prior, terms = dist.Uniform(-1.0, 1.0), "x0" if noise else None
        options["noise"] = br.AR1Noise("t", "g" if levels else None, prior, terms)
        levels["t"] = time
    table, terms = {f"x{j}": X[:, j] for j in range(p)} | levels, [f"x{j}" for j in range(p)]
    if route.smooth:
        terms[-1], basis = f"s({terms[-1]}, k=5)", learned_smooth(X[:, -1], np.ones(n), 5, None)
        X = np.column_stack([X[:, :-1], smooth_basis(X[:, -1], **basis, periodic=False)])

    def line(values):
        grouped = sum(values[site][..., at] * column for site, (at, column) in varying.items())
        return np.asarray(values.get("intercept", 0))[..., None] + values["coef"] @ X.T + grouped

    if route.prior == "flat":
        model, truth["coef"] = br.LeastSquares(**options), np.arange(p, dtype=float)
    elif route.prior == "horseshoe":
        # The default slab takes its size from y, so it cannot be simulated from. Fix that size.
        model = br.Horseshoe(standardize=False, **options)
        truth["slab_scale"] = random.gamma(2, 1 / 8) ** -0.5
        expected = min(p / 2, 10)
        truth["prior_scale"] = abs(random.standard_cauchy()) * expected / (p - expected) / n**0.5
        free = truth["prior_scale"] * truth.get("sigma", 1) * np.abs(random.standard_cauchy(p))
        truth["coef"] = random.normal(size=p) * (free**-2 + truth["slab_scale"] ** -2) ** -0.5
        replaced["slab_scale"] = slab_prior(2.0)
        replaced["prior_scale"] = HalfStudentT(1, expected / (p - expected) / n**0.5)
    elif route.prior == "spike and slab":
        scale_prior = learned("prior_scale", 1.0, 0.6)
        model = br.SpikeSlab(
            expected_nonzero=2, prior_scale=scale_prior, standardize=False, **options
        )
        truth["share"] = random.beta(1, p / 2 - 1)
        truth["coef"] = (
            truth["prior_scale"] * random.normal(size=p) * (random.random(p) < truth["share"])
        )
    else:
        kind, draw = {
            "ridge": (br.Ridge, random.normal),
            "lasso": (br.Lasso, random.laplace),
            "elastic net": (br.ElasticNet, partial(_elastic, random)),
        }[route.prior]
        options["priors"] = {"x0": dist.Normal(1.0, 0.5)} if route.custom else None
        options["positive"] = range(route.positive)
        model = kind(prior_scale=learned("prior_scale", p**-0.5, 0.8), standardize=False, **options)
        truth["coef"] = truth["prior_scale"] * draw(size=p)
        if route.custom:
            truth["coef"][0] = random.normal(1.0, 0.5)
            while route.positive and truth["coef"][0] < 0:
                truth["coef"][0] = random.normal(1.0, 0.5)
        truth["coef"][: route.positive] = np.abs(truth["coef"][: route.positive])
    if route.smooth:
        site = f"sd {terms[-1]}"
        replaced[site] = learned(site, 1.0, 0.8)
        truth["coef"] = np.append(truth["coef"], truth[site] * random.normal(size=3))
    y = line(truth) + scale * errors
    if route.noise == "censored":  # The limits are drawn without a look at y.
        lower = random.normal(-1, 2, n)
        rows["censored"], y = 1 * (y > lower + 5) - (y < lower), np.clip(y, lower, lower + 5)
    if route.family == "binomial":
        rows["trials"] = random.integers(1, 9, n) if route.noise == "trials" else None
        y = random.binomial(rows["trials"] if route.noise == "trials" else 1, expit(line(truth)))
    elif route.family == "ordinal":
        thresholds = line(truth).mean() + np.sort(random.uniform(-10, 10, 2))
        y = np.digitize(random.logistic(line(truth)), thresholds)
        if np.bincount(y, minlength=3).min() < 0.12 * n:
            return None
        truth |= {"threshold": thresholds, "gaps": np.diff(thresholds)}
    elif route.family in ("gamma", "beta"):
        # Under the default prior, some y would be too near a limit for a float to tell.
        alpha = truth["dispersion"] = 0.1 * np.exp(0.7 * random.normal())
        model = replace(model, dispersion=dist.LogNormal(np.log(0.1), 0.7))
        if route.family == "gamma":
            rows["offset"] = random.normal(size=n)
            y = np.exp(line(truth) + rows["offset"]) * random.gamma(1 / alpha, alpha, n)
        else:
            mean = expit(line(truth))
            y = np.clip(random.beta(mean / alpha, (1 - mean) / alpha), 1e-300, 1 - 2**-53)
    elif linked:
        rows["offset"] = random.normal(size=n)
        rate = np.exp(line(truth) + rows["offset"])
        if route.family == "negative_binomial":
            alpha = truth["dispersion"] = 4 * random.weibull(0.5)
            rate *= random.gamma(1 / alpha, alpha, n)
        y = random.poisson(rate)
    if route.hurdle:
        centred, slope = 2.5 * random.normal(size=2) / [1, X[:, 0].std()]
        truth["hurdle_coef"] = np.array([centred - slope * X[:, 0].mean(), slope])
        clears = random.random(n) < expit(truth["hurdle_coef"][0] + slope * X[:, 0])
        if clears.sum() < 6:  # Choosing among data sets by their y leaves each posterior as it is.
            return replicate(route, seed + 10**6)
        mean = np.exp(line(truth) + rows["offset"])
        y = clears * above_zero(random, route.family, mean, truth.get("dispersion"))
        model = replace(model, family=br.Hurdle(route.family, "x0"))

    if route.measured:
        rows["x_sigma"] = dict(enumerate(sds := random.uniform(0.2, 0.8, (k, n))))
        X[:, :k] += (sds * random.normal(size=(k, n))).T

    formula = f"y ~ {' + '.join(filter(None, [*terms, route.groups]))}"
    data = (formula, table | {"y": y}) if levels or route.smooth else (X, y)
    try:
        problem = model._problem(*data, **rows).condition(replaced)
    except br.InputError as error:  # A refusal depends on the data alone, so it biases no rank.
        if "cannot identify its slope" not in str(error):
            raise
        return replicate(route, seed + 10**6)
    settings = Settings(KEPT * THINNING, chains=1, seed=seed, progress=False)
    run = sample(problem, settings)
    drawn = problem.likelihood.reported(run.draws) | run.effects
    drawn |= {site: run.draws[site] for site in problem.likelihood.rough_gaps}
    draws = {name: d[0, THINNING - 1 :: THINNING] for name, d in drawn.items()}

    def quantities(values):
        """Misfit depends on all parameters and on the data, so it sees what the marginals miss."""
        residual = y - line(values)
        shown = {name: values[name] for name in truth} | {"misfit": np.sum(residual**2, axis=-1)}
        shown |= {"hurdle's slope": values["hurdle_coef"][..., 1]} if route.hurdle else {}
        return {k: v[..., 0] if np.ndim(truth.get(k)) else v for k, v in shown.items()}

    true = quantities(truth)
    return {  # an exact zero takes a random place among its equals
        name: int(np.sum(drawn < true[name]) + random.integers(np.sum(drawn == true[name]) + 1))
        for name, drawn in quantities(draws).items()
    }


def least_p_value(ranks):
    """Over each quantity's tests of the ranks' mean, spread and histogram, after Bonferroni."""
    grid = stats.norm.ppf((np.arange(KEPT + 1) + 0.5) / (KEPT + 1))
    found = {}
    for name in ranks[0]:
        values = np.array([replication[name] for replication in ranks])
        for test, score in (("shift", grid), ("spread", np.abs(grid))):
            z = (score[values].mean() - score.mean()) / score.std() * np.sqrt(len(values))
            found[f"{name}, {test}"] = 2 * stats.norm.sf(abs(z))
        bins = np.bincount(values * 10 // (KEPT + 1), minlength=10)
        found[f"{name}, histogram"] = stats.chisquare(bins).pvalue
    worst = min(found, key=found.get)
    return min(1.0, found[worst] * len(found)), worst


def calibrate(route, replications):
    with warnings.catch_warnings(action="ignore"):
        kept = filter(None, map(partial(replicate, route), itertools.count()))
        return least_p_value(list(itertools.islice(kept, replications)))


TRUTHS = {
    "dense, 100 × 10": (100, np.tile([0.5, -0.5], 5)),
    "sparse, 100 × 20": (100, np.r_[2.0, -2, np.zeros(18)]),
    "weak, 30 × 10": (30, np.r_[0.4, np.zeros(9)]),
    "sparse and wide, 30 × 60": (30, np.r_[2.0, -2, 2, np.zeros(57)]),
}


COVERED = (br.Ridge(), 200), (br.Lasso(), 200), (br.Horseshoe(), 30), (br.SpikeSlab(), 100)


def coverage(model, n, coef, replications):
    """How often 95% intervals hold the non-zero coefficients, the zero ones, and a new y."""
    hits, new = [], []
    for seed in range(replications):
        random = np.random.default_rng(seed)
        X = random.normal(size=(n + 50, len(coef)))
        y = X @ coef + random.normal(size=n + 50)
        with warnings.catch_warnings(action="ignore"):
            posterior = model.fit(X[:n], y[:n], draws=500, chains=2, seed=seed, progress=False)
        table, ahead = posterior.summary().loc[posterior.names], posterior.predict(X[n:])
        hits.append(((table["lower"] <= coef) & (coef <= table["upper"])).to_numpy())
        new.append(((ahead["obs_lower"] <= y[n:]) & (y[n:] <= ahead["obs_upper"])).mean())
    hits = np.mean(hits, axis=0)
    parts = hits[coef != 0], hits[coef == 0], new
    return [f"{np.mean(part):.0%}" if len(part) else "" for part in parts]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration")
    parser.add_argument("routes", nargs="*", help=f"'coverage', or of: {'; '.join(ROUTES)}")
    parser.add_argument("--share", type=float, default=1.0, help="of the replications to run")
    arguments = parser.parse_args()
    chosen = arguments.routes or [*ROUTES, "coverage"]
    heading("Calibration", "route", "replications", "adjusted p", "least on", "seconds", "result")
    for name in (name for name in chosen if name != "coverage"):
        count = round(arguments.share * ROUTES[name].replications)
        seconds, (p, worst) = timed(calibrate, ROUTES[name], count)
        verdict = "passed" if p > FALSE_ALARM else "**failed**"
        row(name, f"{count:,}", f"{p:.2g}", worst, figure(seconds), verdict)
    if "coverage" in chosen:
        title = "Coverage of 95% intervals under the default priors"
        heading(title, "truth", "model", "data sets", "non-zero θ", "zero θ", "new y")
        for name, (n, coef) in TRUTHS.items():
            for model, count in COVERED:
                count = round(arguments.share * count)
                row(name, type(model).__name__, count, *coverage(model, n, coef, count))


if __name__ == "__main__":
    main()
