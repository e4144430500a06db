"""Choose the ridge toward ideal calibration by gradient descent on the cross-validated log loss.

A full update of three destinations has 12 parameters, too many for 300 subjects. The folds are rows of case weights, so
`vmap` fits them together, and the implicit function theorem gives the derivative of each fit in the ridge.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import recalibrax as rx
from recalibrax import functional as rxf

FOLDS, STEPS = 10, 80
SETTINGS = {"risks": [0.2, 0.15, 0.1], "intercept": [0.3, -0.2, 0.0], "slope": 0.85, "censored": 0.2}


def held_out_loss(log_ridge, predictions, category, weights):
    def fold_loglik(held_out):
        fit = rxf.recalibrate(predictions, category, jnp.where(held_out, 0, weights), ridge=jnp.exp(log_ridge))
        return rxf.loglik(fit, predictions, category, jnp.where(held_out, weights, 0))

    folds = jnp.arange(FOLDS)[:, None] == jnp.arange(len(category))[None, :] % FOLDS
    return -jax.vmap(fold_loglik)(folds).sum() / weights.sum()


def main():
    cohort = rx.simulate.competing_risks(300, seed=0, **SETTINGS)
    predictions, truth = (np.column_stack(list(risks.values())) for risks in (cohort.predictions, cohort.truth))
    data = predictions, np.where(cohort.time <= 1, cohort.event, 0), cohort.outcome().weights

    loss_and_gradient, optimiser = jax.jit(jax.value_and_grad(held_out_loss)), optax.adam(0.2, b1=0.5)
    log_ridge = jnp.float32(0)
    moments = optimiser.init(log_ridge)
    for _ in range(STEPS):
        update, moments = optimiser.update(loss_and_gradient(log_ridge, *data)[1], moments)
        log_ridge = optax.apply_updates(log_ridge, update)

    results, chosen = {}, float(jnp.exp(log_ridge))
    print(f"{'':14}{'ridge':>10}{'held-out loss':>15}{'distance from the true risks':>30}")
    ridges = {"hardly any": 1e-3, "half": chosen / 2, "chosen": chosen, "double": chosen * 2, "no update": 1e6}
    for name, ridge in ridges.items():
        loss = float(loss_and_gradient(jnp.log(jnp.float32(ridge)), *data)[0])
        updated = np.asarray(rxf.predict(rxf.recalibrate(*data, ridge=ridge), predictions))
        divergence = (truth * np.log(truth / updated)).sum(1).mean()
        print(f"{name:14}{ridge:10.3g}{loss:15.4f}{divergence:30.4f}")
        results[name] = loss, divergence
    return results


if __name__ == "__main__":
    main()
