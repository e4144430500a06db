"""What the bootstrap is compared with. Each peer returns a function that runs one replicate, or one batch."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from sklearn.linear_model import LogisticRegression


class Problem:
    """A cohort as plain arrays, sorted by time once, as someone writing a fast loop would."""

    def __init__(self, cohort, censoring, groups=None):
        lost = (cohort.event == 0) & (cohort.time < 1)
        time = np.minimum(cohort.time, 1)
        groups = np.zeros(len(time), int) if groups is None else groups
        self.order = order = np.lexsort((lost, time, groups))
        self.groups = [slice(*ends) for ends in pairwise([0, *np.bincount(groups).cumsum()])]
        self.n, self.lost, self.censoring = len(time), lost[order], censoring
        self.y = np.where(cohort.time <= 1, cohort.event, 0)[order]
        p = np.column_stack(list(cohort.predictions.values()))[order]
        self.z = np.log(p[:, 1:] / p[:, :1])
        self.x = cohort.covariates[order]
        self.cluster = None if cohort.cluster is None else cohort.cluster[order]
        self.beta = np.zeros(self.x.shape[1])
        if censoring == "cox":
            # The risk set of a censoring starts at the first censoring tied with it.
            positions = np.flatnonzero(self.lost)
            self.risk_set = positions[np.searchsorted(time[order][positions], time[order][positions])]
            self.beta = self.cox(np.ones(self.n))[0]

    def counts(self, rng):
        units = self.n if self.cluster is None else self.cluster.max() + 1
        counts = np.bincount(rng.integers(0, units, units), minlength=units).astype(float)
        return counts if self.cluster is None else counts[self.cluster]

    def weights(self, counts):
        if self.censoring is None:
            return counts
        if self.censoring == "cox":
            return counts * ~self.lost * np.exp(self.cox(counts)[1])
        return np.concatenate([kaplan_meier(counts[group], self.lost[group]) for group in self.groups])

    def cox(self, counts):
        """Warm-started Newton for the Breslow partial likelihood: coefficients and cumulative hazards."""
        beta, censored, hazard = self.beta, counts[self.lost], np.zeros(self.n)
        while True:
            risk = np.exp(self.x @ beta)
            weighted = counts * risk
            at_risk = np.maximum(np.cumsum(weighted[::-1])[::-1][self.risk_set], 1e-300)
            means = np.cumsum((weighted[:, None] * self.x)[::-1], axis=0)[::-1][self.risk_set] / at_risk[:, None]
            hazard[:] = np.bincount(self.risk_set, censored / at_risk, self.n)
            expected = risk * np.cumsum(hazard)
            information = (self.x.T * (counts * expected)) @ self.x - (means.T * censored) @ means
            step = np.linalg.solve(information, (counts * (self.lost - expected)) @ self.x)
            if np.abs(step).max() < 1e-6:
                return beta, expected
            beta = beta + step


def kaplan_meier(counts, lost):
    at_risk = np.maximum(np.cumsum(counts[::-1])[::-1], 1)
    return counts * ~lost / np.maximum(np.cumprod(1 - counts * lost / at_risk), 1e-300)


def scikit_learn(problem, **options):
    """newton-cholesky with a warm start, zero weights dropped, at scikit-learn's own (looser) tolerance."""
    model = LogisticRegression(C=np.inf, solver="newton-cholesky", warm_start=True, **options)

    def fit(counts):
        weights = problem.weights(counts)
        kept = weights > 0
        return model.fit(problem.z[kept], problem.y[kept], sample_weight=weights[kept])

    return fit


def numpy_newton(problem):
    """Newton's method by hand, from the full-sample fit, zero weights dropped, to a step of 1e-4."""
    count = problem.z.shape[1]
    features = np.vstack([np.ones(problem.n), problem.z.T])
    outcomes = (problem.y == np.arange(1, count + 1)[:, None]).astype(float)

    def fit(counts, start):
        weights = problem.weights(counts)
        kept = np.flatnonzero(weights)
        x, y, w, theta = features.take(kept, 1), outcomes.take(kept, 1), weights[kept], start
        while True:
            odds = np.exp(theta @ x)
            q = odds / (1 + odds.sum(0))
            blocks = {(j, k): (x * (w * q[j] * ((j == k) - q[k]))) @ x.T for j in range(count) for k in range(j + 1)}
            hessian = np.block([[blocks[max(j, k), min(j, k)] for k in range(count)] for j in range(count)])
            step = np.linalg.solve(hessian, (((y - q) * w) @ x.T).ravel())
            theta = theta + step.reshape(theta.shape)
            if np.abs(step).max() < 1e-4:
                return theta

    start = fit(np.ones(problem.n), np.zeros((count, count + 1)))
    return lambda counts: fit(counts, start)


def plain_vmap(problem, batch):
    """The obvious JAX program: `vmap` over four Newton steps with `jax.hessian`, for uncensored cohorts."""
    count = problem.z.shape[1]
    start = numpy_newton(problem)(np.ones(problem.n)).ravel()

    def loglik(theta, weights, x, y):
        log_odds = jnp.pad(x @ theta.reshape(count, -1).T, ((0, 0), (1, 0)))
        return weights @ jnp.take_along_axis(jax.nn.log_softmax(log_odds), y[:, None], 1)[:, 0]

    def replicate(key, x, y):
        weights = jnp.zeros(len(y)).at[jax.random.randint(key, y.shape, 0, len(y), jnp.int32)].add(1)

        def step(_, theta):
            arguments = theta, weights, x, y
            return theta - jnp.linalg.solve(jax.hessian(loglik)(*arguments), jax.grad(loglik)(*arguments))

        return jax.lax.fori_loop(0, 4, step, jnp.asarray(start))

    run = jax.jit(lambda key, x, y: jax.vmap(replicate, (0, None, None))(jax.random.split(key, batch), x, y))
    with jax.enable_x64(True):
        data = jnp.asarray(np.column_stack([np.ones(problem.n), problem.z])), jnp.asarray(problem.y)

    def fit_batch(seed):
        with jax.enable_x64(True):
            return np.asarray(run(jax.random.key(seed), *data))

    return fit_batch
