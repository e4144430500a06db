import numpy as np
import pytest

import recalibrax as rx


@pytest.fixture(scope="session")
def binary():
    cohort = rx.simulate.competing_risks(240, 0.3, intercept=-0.4, slope=0.6, seed=1)
    return cohort.predictions[1], (cohort.category == 1).astype(int)


@pytest.fixture(scope="session")
def joint():
    cohort = rx.simulate.competing_risks(240, [0.3, 0.2], intercept=[0.3, -0.5], slope=[0.6, 1.2], seed=2)
    return cohort.predictions, cohort.category


@pytest.fixture(scope="session")
def binary_posterior(binary):
    return rx.posterior(*binary)


@pytest.fixture(scope="session")
def joint_posterior(joint):
    return rx.posterior(*joint)


@pytest.fixture(scope="session")
def sites():
    """Twelve sites of 200 with true slope 1, whose true intercepts run from -1 to 1."""
    rng, shifts = np.random.default_rng(3), np.linspace(-1, 1, 12)
    logits, code = rng.normal(-1, 1, 2400), rng.permutation(2400) % 12
    events = rng.logistic(size=2400) < logits + shifts[code]
    return 1 / (1 + np.exp(-logits)), events.astype(int), np.array(list("ABCDEFGHIJKL"))[code], shifts


@pytest.fixture(scope="session")
def site_posterior(sites):
    return rx.posterior(*sites[:2], groups=sites[2], draws=500)
