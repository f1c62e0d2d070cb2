"""Whole processes: imports and compilation included."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_diabetes

from .measure import against, heading, python, row, scratch

_READ = """
import sys
import numpy as np
table = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1)
X, y = table[:, :-1], table[:, -1]
"""

OURS = f"""{_READ}
import bayesreg as br
print(br.Lasso().fit(X, y).summary())
"""

NUMPYRO = f"""{_READ}
import jax, numpyro, numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS
numpyro.set_host_device_count(4)
numpyro.enable_x64()

def model(X, y):
    sigma = numpyro.sample("sigma", dist.FoldedDistribution(dist.StudentT(3.0)))
    scale = numpyro.sample("prior_scale", dist.HalfCauchy(X.shape[1] ** -0.5))
    coef = numpyro.sample("coef", dist.Laplace(0, scale).expand([X.shape[1]]))
    bias = numpyro.sample("intercept", dist.ImproperUniform(dist.constraints.real, (), ()))
    numpyro.sample("y", dist.Normal(bias + X @ coef, sigma), obs=y)

mcmc = MCMC(NUTS(model), num_warmup=1000, num_samples=1000, num_chains=4, progress_bar=False)
mcmc.run(jax.random.key(0), (X - X.mean(0)) / X.std(0), (y - y.mean()) / y.std())
mcmc.print_summary()
"""

SKLEARN = f"""{_READ}
from sklearn.linear_model import LassoCV
print(LassoCV().fit(X, y).coef_)
"""

BAMBI = """
import sys
import arviz, bambi, pandas
table = pandas.read_csv(sys.argv[1])
table = (table - table.mean()) / table.std(ddof=0)
names = list(table.columns[:-1])
priors = {name: bambi.Prior("Laplace", mu=0, b=len(names) ** -0.5) for name in names}
priors["sigma"] = bambi.Prior("HalfStudentT", nu=3, sigma=1)
model = bambi.Model("target ~ " + " + ".join(names), table, priors=priors)
print(arviz.summary(model.fit(chains=4, cores=2, random_seed=0, progressbar=False)))
"""


def _row(work, ours, name, peer, target, **environment):
    # The first round fills the caches of bytecode, of samplers and of PyTensor.
    rounds = [[python(*c, **environment).seconds for c in (ours, peer)] for _ in range(8)]
    ours, peer = np.median(rounds[1:], axis=0)
    verdict = against(f"≤ {target}×", ours <= target * peer)
    row(work, f"{ours:.2f} s", f"{peer:.2f} s, {name}", f"{ours / peer:.2f}×", verdict)


def main():
    heading("Starting up, on diabetes", "work", "bayesreg", "peer", "ratio", "target")
    with scratch() as folder:
        file = Path(folder, "diabetes.csv")
        load_diabetes(as_frame=True, scaled=False).frame.to_csv(file, index=False)
        first = "first fit on a machine"
        _row(
            first,
            ["-c", OURS, file],
            "plain NumPyro",
            ["-c", NUMPYRO, file],
            0.75,
            BAYESREG_CACHE="off",
        )
        later = "the same script, run again"
        _row(
            later,
            ["-c", OURS, file],
            "`LassoCV`",
            ["-c", SKLEARN, file],
            1.3,
            XDG_CACHE_HOME=folder,
        )
        needed = ["-c", "import gc; gc.disable(); import numpyro, pandas"]
        _row("importing NumPyro and pandas alone", needed, "`LassoCV`", ["-c", SKLEARN, file], 1.3)
        command = ["-m", "bayesreg", "fit", file, "--target", "target"]
        again = "`bayesreg fit`, run again"
        _row(again, command, "Bambi, run again", ["-c", BAMBI, file], 0.4, XDG_CACHE_HOME=folder)
    asking = ["-m", "bayesreg", "--help"]
    _row("`bayesreg --help`", asking, "`import numpyro`", ["-c", "import numpyro"], 0.3)
