"""Train a small network on censored outcomes with optax, with and without a calibration penalty.

The network has more weights than the cohort can support, so on its own it grows overconfident. The penalty is what a
recalibration would gain on subjects that the log loss does not see, and its gradient passes through that fit.
"""

import jax
import jax.numpy as jnp
import optax

import recalibrax as rx
from recalibrax import functional as rxf

FEATURES, HIDDEN, STEPS = 10, 8, 200


def draw(key, n):
    """Covariates, the category at the horizon, and censoring weights. Only the first covariate matters."""
    cohort = rxf.competing_risks(key, rx.simulate.scenario(0.3, spread=2, censored=0.3), n, covariates=FEATURES)
    weights = rxf.kaplan_meier_weights(cohort.time, cohort.event, 1)
    return cohort.covariates, rxf.category_at(cohort.time, cohort.event, 1), weights


def network(params, x):
    return jnp.tanh(x @ params["hidden"]) @ params["output"] + params["bias"]


def log_loss(params, x, category, weights):
    return -rxf.loglik(None, network(params, x), category, weights, logits=True) / weights.sum()


def train(params, fitting, held_out, strength):
    optimiser = optax.adam(0.01)

    def loss(params):
        x, category, weights = held_out
        penalty = rxf.calibration_penalty(network(params, x), category, weights, logits=True)
        return log_loss(params, *fitting) + strength * penalty

    def step(_, state):
        params, moments = state
        updates, moments = optimiser.update(jax.grad(loss)(params), moments)
        return optax.apply_updates(params, updates), moments

    return jax.lax.fori_loop(0, STEPS, step, (params, optimiser.init(params)))[0]


@jax.jit
def experiment(key, strength):
    """The calibration slope and the log loss in new subjects."""
    data_key, hidden_key, output_key = jax.random.split(key, 3)
    data = draw(data_key, 6000)
    fitting, held_out, test = (
        [column[rows] for column in data] for rows in (slice(1000), slice(1000, 2000), slice(2000, None))
    )
    params = {
        "hidden": jax.random.normal(hidden_key, (FEATURES, HIDDEN)) / FEATURES**0.5,
        "output": jax.random.normal(output_key, (HIDDEN,)) / HIDDEN,
        "bias": jnp.zeros(()),
    }
    params = train(params, fitting, held_out, strength)
    return rxf.recalibrate(network(params, test[0]), *test[1:], logits=True).slope, log_loss(params, *test)


def main():
    results = {strength: [*map(float, experiment(jax.random.key(0), strength))] for strength in (0.0, 10.0)}
    for strength, (slope, loss) in results.items():
        print(f"penalty x {strength:2.0f}: in new subjects the slope is {slope:.2f} and the log loss {loss:.3f}")
    return results


if __name__ == "__main__":
    main()
