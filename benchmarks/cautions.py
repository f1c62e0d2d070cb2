"""How often the cautions find the common ways to be wrong, and how often they cry wolf.

    python -m benchmarks.cautions [--sets 100] [word …]

Each situation is simulated with 100 to 300 rows and fitted by `Ridge()`. The table gives the
coverage of the 95% interval for the quantity at risk, the share of data sets in which a caution
has the right remedy, and the coverage after that is applied wherever it was offered.
"""

import argparse
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

import bayesreg as br
from bayesreg._analysis.checks.cautions import findings, numbered_findings

from .hurdle import above_zero
from .measure import heading, row


class Fit(NamedTuple):
    formula: str
    options: dict = {}  # noqa: RUF012
    rows: dict = {}  # noqa: RUF012

    def to(self, table):
        model = br.Ridge(**self.options)
        return model.fit(self.formula, table, **self.rows, draws=500, chains=2, progress=False)


class Situation(NamedTuple):
    """`simulate` takes a generator and a number of rows. `advice` is in the right remedy."""

    simulate: Callable
    fit: Fit
    advice: str = ""
    parameter: str = "x"
    truth: float = 0.5


def autoregressive(random, n, rho):
    shocks = random.normal(size=n) * np.sqrt(1 - rho**2)
    shocks[0] /= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], shocks)


def line(random, n, noise=None, **columns):
    x = columns.pop("x", random.normal(size=n))
    return pd.DataFrame(
        {"x": x, "y": 0.5 * x + (random.normal(size=n) if noise is None else noise), **columns}
    )


def trending(rho):
    def simulate(random, n):
        x = np.linspace(-1.7, 1.7, 100) + 0.3 * random.normal(size=100)
        return line(random, 100, autoregressive(random, 100, rho), x=x)

    return simulate


def walks(random, n):
    return pd.DataFrame(random.normal(size=(100, 2)).cumsum(axis=0), columns=["x", "y"])


def seasonal(random, n):
    t = np.arange(n)
    season = np.sin(2 * np.pi * t / 12 + random.uniform(0, 2 * np.pi))
    x = season + 0.5 * random.normal(size=n)
    return line(random, n, 2 * season + autoregressive(random, n, 0.5), x=x, t=t)


def floor(random, n):
    table = line(random, n)
    limit = table.y.quantile(0.3)
    return table.assign(y=table.y.clip(limit), below=-1 * (table.y <= limit))


def parabola(random, n):
    z = random.normal(size=n)
    x = 0.5 * z**2 + random.normal(size=n)
    return line(random, n, 0.5 * z**2 + random.normal(size=n), x=x, z=z)


def growing_noise(random, n):
    x = random.normal(size=n)
    return line(random, n, (0.3 + np.abs(x)) * random.normal(size=n), x=x)


def imputed(random, n):
    z = random.normal(size=n)
    table = line(random, n, z + random.normal(size=n), x=z + random.normal(size=n), z=z)
    return table.assign(z=table.z.mask(random.random(n) < 0.3))


def slopes(sd):
    def simulate(random, n):
        g, x = np.arange(n) * 15 // n, random.normal(size=n)
        effects = random.normal(size=15)[g] + sd * random.normal(size=15)[g] * x
        return line(random, n, effects + random.normal(size=n), x=x, g=g)

    return simulate


def four_groups(random, n):
    g = random.integers(4, size=n)
    x = random.normal(size=4)[g] + 0.5 * random.normal(size=n)
    noise = 0.5 * random.normal(size=4)[g] + random.normal(size=n)
    return line(random, n, noise, x=x, g=np.array(list("abcd"))[g])


def numbered_within_arms(random, n):
    person = np.arange(24).repeat(n // 24)
    y = 1.5 * random.normal(size=24)[person] + random.normal(size=len(person))
    return pd.DataFrame({"y": y, "arm": np.array(list("abc"))[person // 8], "subject": person % 8})


def among_twenty(coef):
    def simulate(random, n):
        X = random.normal(size=(100, 20))
        table = pd.DataFrame(X, columns=["x", *(f"z{j}" for j in range(19))])
        return table.assign(y=X @ coef(random) + random.normal(size=100))

    return simulate


def confounded(random, n):
    Z = random.normal(size=(300, 20))
    shared = Z.sum(axis=1)
    x, y = (1.0 * (random.random(300) < expit(size * shared)) for size in (0.35, 0.25))
    return pd.DataFrame(Z, columns=[f"z{j}" for j in range(20)]).assign(x=x, y=y)


def with_zeros(family):
    def simulate(random, n):
        x = random.normal(size=n)
        clears = random.random(n) < expit(0.5 + x)
        return pd.DataFrame(
            {"x": x, "y": clears * above_zero(random, family, np.exp(2 + 0.5 * x), 0.2)}
        )

    return simulate


def exposure(random, n):
    x, t = random.normal(size=n), random.uniform(0.5, 4, n)
    return pd.DataFrame({"x": x, "t": t, "y": random.poisson(t * np.exp(0.88 + 0.3 * x))})


def two_rows_each(random, n):
    who, x = np.arange(n // 2).repeat(2), np.tile([0.0, 1.0], n // 2)
    effects = random.normal(size=(2, n // 2))[:, who]
    return line(
        random, len(x), effects[0] + effects[1] * x + random.normal(size=len(x)), x=x, id=who
    )


PLAIN, TREATED, AR1 = Fit("y ~ x"), {"treatment": "x"}, Fit("y ~ x", {"noise": br.AR1Noise()})
FLAT_ARM, POISSON = {"unpenalized": ["arm"]}, {"family": "poisson"}
SITUATIONS = {
    "AR(1) errors, ρ = 0.5, a trend in x": Situation(trending(0.5), PLAIN, "AR1Noise"),
    "AR(1) errors, ρ = 0.9, a trend in x": Situation(trending(0.9), PLAIN, "AR1Noise"),
    "two unrelated random walks": Situation(walks, PLAIN, "AR1Noise", truth=0.0),
    "a season beside AR(1) errors": Situation(seasonal, AR1, "period=12"),
    "30% of y at a floor": Situation(floor, PLAIN, "censored="),
    "a confounder that enters as a parabola": Situation(
        parabola, Fit("y ~ x + z", TREATED), "s(z)"
    ),
    "noise that grows with the size of x": Situation(growing_noise, PLAIN, "terms='ns(x, df="),
    "an imputed confounder": Situation(
        imputed, Fit("y ~ x + z", TREATED, {"missing": "impute"}), "missing='drop'"
    ),
    "random slopes left out": Situation(slopes(0.45), Fit("y ~ x + (1 | g)"), "(1 + x | g)"),
    "four groups, with no term for them": Situation(four_groups, PLAIN, "(1 | g)"),
    "subjects numbered within arms": Situation(
        numbered_within_arms,
        Fit("y ~ arm + (1 | subject)", FLAT_ARM),
        "(1 | arm:subject)",
        "arm[T.b]",
        0.0,
    ),
    "one effect of 0.4 among 20 columns": Situation(
        among_twenty(lambda random: np.r_[0.4, np.zeros(19)]), Fit("y ~ ."), "Horseshoe", truth=0.4
    ),
    "an unpenalised x with 20 shrunk confounders": Situation(
        confounded,
        Fit("y ~ .", {"family": "binomial", "unpenalized": ["x"]}),
        "treatment='x'",
        truth=0.0,
    ),
    "excess zeros": Situation(
        with_zeros("negative_binomial"), Fit("y ~ x", {"family": "negative_binomial"}), "Hurdle("
    ),
    "a hurdle without x": Situation(
        with_zeros("poisson"), Fit("y ~ x", {"family": br.Hurdle("poisson", "1")}), "'x')"
    ),
    "an exposure without its log": Situation(
        exposure, Fit("y ~ x + offset(t)", POISSON), "offset(log(t))", "(intercept)", 0.88
    ),
    "a random slope with two rows for each id": Situation(
        two_rows_each, Fit("y ~ x + (x | id)"), "(1 | id)"
    ),
}


def sound(random, n):
    """Three predictors, and some columns that have nothing to do with y."""
    table = line(random, n, z=random.lognormal(size=n), f=random.choice(list("abc"), n))
    table["y"] += 0.3 * table.z + (table.f == "a")
    return table.assign(site=random.integers(12, size=n), year=1700 + random.permutation(n))


def sorted_by(simulate, *columns):
    return lambda random, n: simulate(random, n).sort_values(list(columns), ignore_index=True)


def binary(random, n):
    table = sound(random, n)
    return table.assign(y=random.random(n) < expit(table.x - 0.3 * table.z))


def counts(random, n):
    table = sound(random, n).assign(t=random.uniform(1.5, 9, n))
    return table.assign(y=random.poisson(table.t * np.exp(0.3 * table.x - 1)))


def overdispersed(random, n):
    table, alpha = sound(random, n), random.choice([0.3, 1, 4])
    rate = np.exp(random.uniform(-0.5, 2) + 0.5 * table.x) * random.gamma(1 / alpha, alpha, n)
    return table.assign(y=random.poisson(rate))


def amounts(random, n):
    table = sound(random, n)
    return table.assign(y=np.exp(0.5 * table.x) * random.gamma(random.choice([0.7, 2, 8]), size=n))


def proportions(random, n):
    table = sound(random, n)
    mean, precision = expit(0.5 * table.x - 1), random.choice([5, 30])
    return table.assign(y=random.beta(precision * mean, precision * (1 - mean)))


def ratings(random, n, spread=0.0):
    """Four levels. If the `spread` of the latent noise grows with x, no odds ratio describes x."""
    table = sound(random, n)
    noise = np.exp(spread * table.x) * random.logistic(size=n)
    latent = 0.7 * table.x + (table.f == "a") + noise
    return table.assign(y=1 + np.digitize(latent, [-1.0, 0.3, 1.8]))


def curved(random, n):
    table = sound(random, n)
    return table.assign(y=table.y + np.sin(1.5 * table.x))


THREE, MIXED = Fit("y ~ x + z + f"), Fit("y ~ x + (1 | g)")
SOUND = {
    "three predictors": Situation(sound, THREE),
    "sorted by the response": Situation(sorted_by(sound, "y"), THREE),
    "sorted by a predictor": Situation(sorted_by(sound, "x"), THREE),
    "random intercepts, sorted by group": Situation(slopes(0.0), MIXED),
    "sorted by group and response": Situation(sorted_by(slopes(0.0), "g", "y"), MIXED),
    "20 columns with small effects": Situation(
        among_twenty(lambda random: 0.15 * random.normal(size=20)), Fit("y ~ .")
    ),
    "20 columns with no effect": Situation(among_twenty(lambda random: np.zeros(20)), Fit("y ~ .")),
    "logistic, sorted by the response": Situation(
        sorted_by(binary, "y"), Fit("y ~ x + z + f", {"family": "binomial"})
    ),
    "counts with an exposure": Situation(counts, Fit("y ~ x + z + offset(log(t))", POISSON)),
    "overdispersed counts": Situation(overdispersed, Fit("y ~ x", {"family": "negative_binomial"})),
    "counts with a hurdle": Situation(
        with_zeros("poisson"), Fit("y ~ x", {"family": br.Hurdle("poisson", "x")})
    ),
    "gamma amounts": Situation(amounts, Fit("y ~ x + z + f", {"family": "gamma"})),
    "beta proportions": Situation(proportions, Fit("y ~ x + z + f", {"family": "beta"})),
    "ordered levels": Situation(ratings, Fit("y ~ x + z + f", {"family": "ordinal"})),
    "a smooth": Situation(curved, Fit("y ~ s(x) + z + f")),
    "AR(1) errors, fitted as such": Situation(trending(0.7), AR1),
}


def tables(situation, sets):
    for seed in range(sets):
        yield situation.simulate(np.random.default_rng([seed, 27]), (100, 200, 300)[seed % 3])


def covers(posterior, situation):
    lower, upper = posterior.summary().loc[situation.parameter, ["lower", "upper"]]
    return lower <= situation.truth <= upper


def right_remedy(posterior, situation):
    """The index of the finding that has the right remedy, or None."""
    found = enumerate(numbered_findings(posterior._fit))
    return next((k for k, f in found if f.remedy and situation.advice in f.remedy.words), None)


def outcome(situation, table):
    """Whether the interval covers, the remedy is offered, and the interval covers after that."""
    posterior = situation.fit.to(table)
    told = (index := right_remedy(posterior, situation)) is not None
    after = posterior.apply_remedy(index) if told else posterior
    return covers(posterior, situation), told, covers(after, situation)


def extrapolation(sets):
    """The shares of fits to x in (5, 10) that warn at 25, and of others on held-out rows."""
    warned = np.zeros(2)
    for seed in range(sets):
        random = np.random.default_rng([seed, 27])
        inside = line(random, 200, x=random.uniform(5, 10, 200)), {"x": [25.0]}
        for k, (fit, (train, new)) in enumerate(
            [(PLAIN, inside), (THREE, (sound(random, 200), sound(random, 100)))]
        ):
            posterior = fit.to(train)
            with warnings.catch_warnings(record=True, action="always") as caught:
                posterior.predict(new)
            warned[k] += bool(caught)
    return warned / sets


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cautions")
    parser.add_argument("words", nargs="*", help="run only the rows that have one of these")
    parser.add_argument("--sets", type=int, default=100, help="the data sets for each row")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    def wanted(name):
        return not arguments.words or any(word in name for word in arguments.words)

    heading("Wrong models", "situation", "coverage", "told", "coverage after the remedy")
    for name, situation in SITUATIONS.items():
        if wanted(f"wrong {name}"):
            shares = np.mean([outcome(situation, t) for t in tables(situation, arguments.sets)], 0)
            row(name, *(f"{share:.0%}" for share in shares))
    heading("Sound models", "data", "data sets with a finding")
    for name, situation in SOUND.items():
        if wanted(f"sound {name}"):
            found = [findings(situation.fit.to(t)._fit) for t in tables(situation, arguments.sets)]
            row(name, f"{sum(map(bool, found))} of {arguments.sets}")
    if wanted("extrapolation"):
        heading("Extrapolation", "warned at x = 25", "warned for ordinary held-out rows")
        row(*(f"{share:.0%}" for share in extrapolation(arguments.sets)))


if __name__ == "__main__":
    main()
