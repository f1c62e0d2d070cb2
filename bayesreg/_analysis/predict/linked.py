"""What the draws say about the rows of a yes/no response or a count."""

from dataclasses import dataclass

import numpy as np

from ..._core.family import Family
from ..._core.joint import JointModel
from ..._util.threads import parallel_map
from ..._util.types import Array, Numeric, Values
from .predictor import Cases, Predictor
from .quantiles import quantiles


def predictor_of(joint: JointModel, draws: Values) -> Predictor:
    return (Linked if isinstance(joint.likelihood, Family) else Predictor)(joint, draws)


@dataclass(frozen=True, eq=False)
class Linked(Predictor):
    """`line` and `mean` stay on the link's scale. All else is on that of y."""

    @property
    def family(self) -> Family:
        assert isinstance(self.joint.likelihood, Family)
        return self.joint.likelihood

    def observations(self, cases: Cases, random: np.random.Generator) -> Array:
        return self.family.sample(
            random, self.linear_predictor(cases), trials_of(cases), self.values
        )

    def log_likelihood(self, cases: Cases, y: Array) -> tuple[Array, Array]:
        """Of one copy of each row; and the line."""
        eta, m, y = self.linear_predictor(cases), trials_of(cases), y[:, None]
        return self.family.kernel(y, eta, m, self.values) + self.family.constant(y, m), eta

    def misses(self, cases: Cases, y: Array, found: Array) -> tuple[Array, Array]:
        """Half the probability of y itself counts as below it."""
        family, m, y = self.family, trials_of(cases), y[:, None]
        own = np.exp(family.kernel(y, found, m, self.values) + family.constant(y, m))
        return family.cdf(y, found, m, self.values) - own / 2, y - m * family.mean(found)

    def noise_variance(self, cases: Cases) -> Array:
        return self.family.latent_variance(self.linear_predictor(cases), self.values) * np.ones(
            self.count
        )

    def unseen(self, cases: Cases, y: Array) -> tuple[Array, Array]:
        density, eta = self.log_likelihood(cases, y)
        return density, y - np.mean(trials_of(cases) * self.family.mean(eta), axis=1)

    def summarize(
        self, cases: Cases, tails: tuple[float, float], observation: bool, many: bool = False
    ) -> Array:
        """The probability or the expected count in place of the line."""
        result = np.full((len(cases.X), 7), np.nan)

        def fill(block: slice) -> None:
            part, out = cases.take(block), result[block]
            eta, m = self.linear_predictor(part), trials_of(part)
            mean = self.family.mean(eta)
            out[:, 0], out[:, 1] = mean.mean(axis=1), mean.std(axis=1, ddof=int(self.count > 1))
            if observation:
                noise = self.family.variance(eta, m, self.values).mean(axis=1)
                out[:, 4] = np.sqrt(noise + (np.ravel(m) * out[:, 1]) ** 2)
                out[:, 5:] = self._limits(eta, m, out[:, :1], tails)
            out[:, 2:4] = quantiles(mean, tails)

        parallel_map(fill, self.blocks(len(cases.X)), most=8)
        return result

    def _limits(self, eta: Array, m: Numeric, mean: Array, tails: tuple[float, float]) -> Array:
        """Whole numbers. Every row has the same seed, so that those beside it do not matter."""
        if self.family.bounded and np.all(m == 1):
            return 1.0 * (1 - mean < tails)
        rows = zip(eta, np.broadcast_to(m, (len(eta), 1)), strict=True)
        drawn = [self.family.sample(np.random.default_rng(0), *row, self.values) for row in rows]
        return np.sort(drawn, axis=1)[:, np.ceil(np.array(tails) * self.count).astype(int) - 1]


def trials_of(cases: Cases) -> Numeric:
    """In a shape that broadcasts against the line."""
    return 1.0 if cases.rows.trials is None else cases.rows.trials[:, None]
