"""The posterior path and the marginal likelihood on diabetes, against a first fit.

Each runs in a new process with no cache, so every time includes its compilation.
"""

import numpy as np

from .measure import against, figure, heading, python, row

_SCRIPT = """
import time, bayesreg as br, sklearn.datasets
X, y = sklearn.datasets.load_diabetes(return_X_y=True)
model = br.Lasso()
for step in {steps}:
    start = time.perf_counter()
    result = eval(step)
    print(time.perf_counter() - start)
"""


def _seconds(*steps):
    runs = (python("-c", _SCRIPT.format(steps=steps), BAYESREG_CACHE="off") for _ in range(3))
    return np.median([list(map(float, run.output.split())) for run in runs], axis=0)


def main():
    fit, evidence = _seconds("model.fit(X, y)", "result.log_marginal_likelihood()")
    (path,) = _seconds("model.path(X, y, posterior=True)")
    heading("Against a first lasso fit", "work", "seconds", "first fit", "ratio", "target")
    for name, seconds, most in ("marginal likelihood", evidence, 1), ("posterior path", path, 5):
        target = against(f"{most}×", seconds <= most * fit)
        row(name, figure(seconds), figure(fit), f"{seconds / fit:.2f}×", target)
