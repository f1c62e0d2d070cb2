"""Small fits of every kind, saved by a release together with the answers that it gave.

To pin a release, run this file with that release installed and a new folder as its argument. The
folders beside it are a promise to users: never write one again.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import sparse

import bayesreg as br

BASES = (
    "y ~ bs(x, df=4) + poly(w, 2) + cr(z, df=3, constraints='center') + cs(v, df=3) "
    "+ cc(u, df=3) + scale(np.log(x)) + standardize(z):h"
)
FUNCTIONS = (
    "sqrt(y + 9) ~ exp10(w) + exp2(z) + exp(center(v)) + log2(x) + log10(u) + abs(z) "
    "+ np.where(x > 5, z, 0) + I(p + q) + I(p & ~q) + {v * z}"
)
LEVELS = "y ~ C(year) + C(g, levels=['c', 'a', 'b']):z + C(x > 5) + C(p) + q + log(`unit price`)"
GRADES = ["low", "mid", "high"]


def table(n=40, seed=0):
    random = np.random.default_rng(seed)
    t = pd.DataFrame({name: random.uniform(1, 9, n) for name in ("x", "u", "v", "unit price")})
    t.iloc[0], t.iloc[1] = 1.0, 9.0  # so that every table has the same range
    t["z"] = np.r_[-3, 3, random.uniform(-2, 2, n - 2)]
    t["w"], t["sd"] = random.uniform(0.5, 1.1, (2, n))
    t["k"] = 1 + np.arange(n) % 3
    t["g"], t["h"] = np.resize(list("abc"), n), np.resize(["Łódź", "Łódź", "Oslo", "Oslo"], n)
    t["year"] = np.resize([2007, 2008, 2008, 2009, 2009], n)
    t["p"], t["q"] = np.arange(n) % 2 > 0, np.arange(n) % 7 > 2
    signal = 1 + np.log(t.x) - t.z + t.g.map({"a": 0, "b": 2, "c": -1})
    return t.assign(y=signal + t.sd * random.normal(size=n))


def wider_table(n=40, seed=0):
    """The same, with discrete responses, groupings and missing values."""
    t, random = table(n, seed), np.random.default_rng([seed, 1])
    t["site"], t["lab"] = np.resize([f"s{k}" for k in range(7)], n), np.resize([11, 12, 13, 14], n)
    t["status"] = np.where(t.z + random.logistic(size=n) > 0, "ill", "well")
    t["n"] = 5 + np.arange(n) % 9
    t["successes"] = random.binomial(t.n, 1 / (1 + np.exp(-0.5 * t.z)))
    t["events"] = random.poisson(t.w * np.exp(1 + 0.3 * t.z + 0.4 * random.normal(size=n)))
    t["dose"], t["colour"] = t.u.mask(np.arange(n) % 5 == 3), t.g.mask(np.arange(n) % 6 == 4)
    t["tied"] = np.where(np.arange(n) % 5 < 2, 1.0, t.x)
    t["side"], t["seen"] = -1 * (t.y < 1.5), np.maximum(t.y, 1.5)
    t["grade"] = pd.Categorical(t.g.map({"a": "low", "b": "mid", "c": "high"}), GRADES, True)
    return t.assign(**times(np.arange(n) + 41 * seed))


def times(step):
    """The same steps in each kind of time. Those of another seed come later, and are forecast."""
    days = pd.Timestamp("2021-01-13") + pd.to_timedelta(7 * step, "D")
    months = pd.PeriodIndex([pd.Period("2019-01", "M") + int(k) for k in step])
    hours = pd.Timestamp("2021-03-27", tz="Europe/Berlin") + pd.to_timedelta(step, "h")
    return {
        "step": 3 + step,
        "visit": step // 4,
        "week": days,
        "written": days.strftime("%d/%m/%Y"),
        "period": months,
        "month": months.to_timestamp(),
        "month end": months.to_timestamp(how="end").normalize(),
        "hour": hours,
    }


def cases():
    """By name: the model, the formula (None for arrays), the rows' options, and `rows=`."""
    student, scatter = br.StudentNoise, br.NormalNoise(scatter=True)
    known, weights, counts = {"row_sigma": "sd"}, {"weights": "w"}, {"counts": "k"}
    plain, grouped = "y ~ log(x) + z + g", "y ~ log(x) + z + (1 + z | site) + (1 | lab)"
    binomial, poisson, negative = "binomial", "poisson", "negative_binomial"
    rate = "events ~ z + g + offset(log(w))"
    clocks = "step", "week", "written", "period", "month", "month end", "hour"
    in_time = {
        f"ar1-{time.replace(' ', '-')}": (br.Ridge(noise=br.AR1Noise(time)), plain, {}, k % 2 == 0)
        for k, time in enumerate(clocks)
    }
    panel = br.AR1Noise(time="visit", series="lab")
    return in_time | {
        "ar1-in-order": (br.Lasso(noise=br.AR1Noise()), plain, {}, False),
        "ar1-panel": (br.Ridge(noise=panel), "y ~ z + s(x, k=5) + (1 | site)", {}, True),
        "ar1-panel-no-rows": (br.LeastSquares(noise=panel), plain, {}, False),
        "censored": (br.Ridge(), "seen ~ log(x) + z + g", {"censored": "side"}, True),
        "censored-no-rows": (br.Lasso(), "log(seen) ~ z + g", {"censored": "side"}, False),
        "smooths": (br.Ridge(), "y ~ z + s(x, k=6, by=h) + s(u, period=4, k=5)", {}, True),
        "smooth-counts": (br.Lasso(family=poisson), "events ~ z + s(x, k=5)", {}, False),
        "ordered": (br.Ridge(), "y ~ z * grade + p", {}, True),
        "flat": (br.LeastSquares(), "y ~ z * g + log(x)", {}, True),
        "flat-known": (br.LeastSquares(), plain, known, False),
        "flat-no-columns": (br.LeastSquares(noise=scatter), "y ~ 1", known, True),
        "flat-student": (br.LeastSquares(noise=student(4), sigma="flat"), plain, counts, False),
        "flat-functions": (br.LeastSquares(), FUNCTIONS, {}, False),
        "ridge": (br.Ridge(), "y ~ .", weights | counts, False),
        "ridge-arrays": (br.Ridge(intercept=False, scale_by_sigma=True), None, {}, True),
        "ridge-bases": (br.Ridge(sigma=dist.Gamma(2.0, 2.0)), BASES, weights, True),
        "ridge-levels": (br.Ridge(unpenalized=["year"]), LEVELS, {}, False),
        "ridge-penalty": (br.Ridge(penalty={"log(x)": 0, "z": 2, "g": 5}), plain, counts, True),
        "ridge-student": (br.Ridge(noise=student(scatter=True)), plain, known, True),
        "ridge-terms": (br.Ridge(noise=br.NormalNoise(terms="h + z")), plain, {}, False),
        "lasso": (br.Lasso(unpenalized=["g"]), "y ~ log(x) + z + g + u + v", weights, True),
        "lasso-compressed": (br.Lasso(penalty=8.0, standardize=True), plain, {}, None),
        "lasso-scale": (br.Lasso(prior_scale=dist.HalfNormal(1.0)), "y ~ 0 + g:h + z", {}, False),
        "lasso-scatter": (br.Lasso(noise=scatter, prior_scale=0.7), plain, known | counts, True),
        "lasso-student": (br.Lasso(noise=student(terms=["z"])), plain, weights, False),
        "horseshoe": (br.Horseshoe(unpenalized=["z"]), plain + " + u + v", counts, True),
        "horseshoe-known": (br.Horseshoe(expected_nonzero=2), plain, known, False),
        "horseshoe-student": (br.Horseshoe(noise=student(terms="h")), plain, weights, True),
        "elastic-net": (br.ElasticNet(l1_ratio=0.3), plain, {"offset": "w"}, True),
        "elastic-net-penalty": (br.ElasticNet(l1_penalty=2, l2_penalty=3), plain, {}, False),
        "spike-slab": (br.SpikeSlab(expected_nonzero=2), plain + " + u + v", weights, True),
        "custom-priors": (br.Lasso(priors={"z": dist.Normal(-1, 0.2)}), plain, {}, False),
        "splines": (br.Ridge(), "y ~ bs(x, df=6) + cs(v, df=4) + bs(tied, df=6)", counts, True),
        "binary": (br.Lasso(family=binomial), "status ~ z + x + g", counts, True),
        "binary-horseshoe": (br.Horseshoe(family=binomial), "status ~ z + x + u", {}, False),
        "binomial": (br.LeastSquares(family=binomial), "successes ~ z", {"trials": "n"}, True),
        "poisson": (br.Ridge(family=poisson), rate, {}, True),
        "negative-binomial": (br.Ridge(family=negative), rate, {}, True),
        "negative-binomial-no-rows": (br.LeastSquares(family=negative), rate, {}, False),
        "ordinal": (br.Ridge(family="ordinal"), "k ~ z + h + (1 | site)", {}, True),
        "hurdle": (br.Ridge(family=br.Hurdle(negative, "z + h")), rate, {}, True),
        "hurdle-no-rows": (br.Lasso(family=br.Hurdle(poisson, "u")), "events ~ z", {}, False),
        "gamma": (br.Ridge(family="gamma"), "x ~ z + g", {}, True),
        "beta": (br.LeastSquares(family="beta"), "I(x / 10) ~ z + g", {}, False),
        "positive": (br.Lasso(positive=["log(x)", "u"]), plain + " + u", weights, True),
        "positive-flat": (br.LeastSquares(positive=True), "y ~ x + u", {}, False),
        "x-sigma": (br.Ridge(), "y ~ x + u + g", {"x_sigma": {"x": "sd", "u": 0.3}}, True),
        "x-sigma-no-rows": (br.LeastSquares(), "y ~ x", known | {"x_sigma": {"x": 0.5}}, False),
        "mixed": (br.Ridge(), grouped, {}, True),
        "mixed-fixed": (br.Lasso(group_scale=0.5), "y ~ z + (1 | lab/site)", weights, False),
        "mixed-binary": (br.Ridge(family=binomial), "status ~ z + (1 | site)", {}, True),
        "row-cov": (br.Ridge(), plain, {"row_cov": True}, True),
        "row-cov-scatter": (br.LeastSquares(noise=scatter), plain, {"row_cov": True}, False),
        "treatment": (br.Lasso(treatment="z"), plain + " + u + v", {}, True),
        "treatment-levels": (br.Ridge(treatment="g"), plain + " + u + v + w", {}, True),
        "imputed": (br.Ridge(), "y ~ z + log(dose) + colour", {"missing": "impute"}, True),
        "dropped": (br.Ridge(), "y ~ z + dose", {"missing": "drop"}, True),
        "sparse": (br.Lasso(), None, {}, True),
        "projection": (br.Ridge(), plain + " + u + v", {}, False),
        "projection-binary": (br.Ridge(family=binomial), "status ~ z + x + g", {}, False),
    }


def answers(posterior, formula, options, rows, labels=None):
    """All that a user can ask of a loaded fit, as JSON holds it.

    `labels` are the rows of the summary in the release, to which a later one may have added.
    """

    def summary(*arguments, **options):
        table = posterior.summary(*arguments, **options)
        return table[table.index.isin(labels)] if labels else table

    new = wider_table(6, seed=1)
    complete = new.assign(dose=new.u, colour=new.g)
    new = new if options.get("missing") == "impute" else complete
    noise = {name: options[name] for name in options.keys() & {"row_sigma", "weights", "trials"}}
    noise |= {"row_sigma": "sd"} if "row_cov" in options else {}
    new = new if formula else new[["x", "z", "u"]].to_numpy()
    words = {
        "names": posterior.names,
        "labels": summary().index.tolist(),
        "draws": {name: list(draws.dims) for name, draws in posterior.draws.items()},
        "title": repr(posterior).split("Response")[0].split(),
    }
    numbers = {
        "summary": summary(),
        "standardized": summary(0.8, standardized=True),
        "prediction": posterior.predict(new, **noise),
        "observations": posterior.predict_draws(new, observation=True, **noise)[0, :3],
        "contrast": posterior.contrast(new[:2], new[2:], weights=1),
    }
    if "| site" in (formula or ""):
        numbers["group_effects"] = posterior.group_effects("site").drop(columns="effect")
    if isinstance(posterior, br.Posterior):
        diagnostics, estimate = posterior.diagnostics, posterior.map_estimate
        words["priors"] = dict(posterior.priors)
        words["diagnostics"] = [diagnostics.ok, diagnostics.problems, diagnostics.route]
        numbers["mixing"] = [diagnostics.divergences, diagnostics.min_ess, diagnostics.max_r_hat]
        numbers["chi_square"] = diagnostics.chi_square or []
        if estimate is not None:
            numbers["map"] = [estimate.intercept, *estimate.coef]
            numbers["penalty"] = estimate.penalty
            numbers["map_prediction"] = estimate.predict(new)
    if rows:
        density = posterior.to_arviz(log_likelihood=True).log_likelihood["y"]
        numbers["log_likelihood"] = density.mean(("chain", "draw"))
    return {"words": words, "numbers": {k: np.asarray(v).tolist() for k, v in numbers.items()}}


def fitted(name, model, formula, options, rows):
    t = (table if formula == "y ~ ." else wider_table)().set_axis([f"case {i}" for i in range(40)])
    X = t[["x", "z", "u"]].to_numpy()
    if name == "sparse":
        X = sparse.csr_array(X * (np.arange(120).reshape(40, 3) % 4 == 0))
    data = (formula, t) if formula else (X, t.y.to_numpy())
    data = [br.compress(*data)] if rows is None else data
    if "row_cov" in options:
        block = 0.4 * 0.6 ** np.abs(np.subtract.outer(range(5), range(5)))
        options = options | {"row_cov": np.kron(np.eye(8), block)}
    posterior = model.fit(*data, **options, draws=60, chains=2, progress=False)
    return posterior.select(folds=2).project(2) if name.startswith("projection") else posterior


def main(folder):
    warnings.simplefilter("ignore")
    pinned = {}
    for name, (model, formula, options, rows) in cases().items():
        fitted(name, model, formula, options, rows).save(folder / f"{name}.nc", rows=bool(rows))
        found = answers(br.load(folder / f"{name}.nc"), formula, options, rows)
        pinned[name] = {"formula": formula, "options": options, "rows": bool(rows)} | found
    lines = (f"{json.dumps(name)}: {json.dumps(case)}" for name, case in pinned.items())
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
