"""Time two large assessments from a cold start, compilation included, and print a Markdown table."""

import secrets

import numpy as np
from fresh import in_new_process, print_header, print_row, timed
from scipy.linalg import expm

import recalibrax as rx

STATES = ["transplanted", "recovered", "adverse event", "both", "relapse", "death"]
# Yearly hazards, shaped like those after a bone marrow transplant.
HAZARDS = np.array(
    [
        [0, 0.17, 0.15, 0, 0.035, 0.05],
        [0, 0, 0, 0.12, 0.04, 0.03],
        [0, 0, 0, 0.22, 0.04, 0.09],
        [0, 0, 0, 0, 0.04, 0.05],
        [0] * 6,
        [0] * 6,
    ]
)


def six_states(n, seed):
    """Histories, true state probabilities at five years, and six covariates of the censoring."""
    rng = np.random.default_rng(seed)
    covariates = (rng.random((n, 6)) < 0.35).astype(float)
    rates = HAZARDS * np.exp(rng.normal(0, 0.35, (n, 1, 6)))
    risks = expm(5 * (rates - rates.sum(2, keepdims=True) * np.eye(6)))[:, 0]
    ends, rows = np.minimum(rng.exponential(40 / np.exp(covariates @ [1.2, 1, 0.1, 0.1, 0, 0])), 8), []
    for subject, end in enumerate(ends):
        time, state = 0.0, 0
        while time < end:
            rows.append((subject, time, STATES[state]))
            if state >= 4:
                break
            leaving = rates[subject, state]
            time, state = time + rng.exponential(1 / leaving.sum()), rng.choice(6, p=leaving / leaving.sum())
        else:
            rows.append((subject, end, "censored"))
    return list(zip(*rows, strict=True)), dict(zip(STATES, risks.T, strict=True)), covariates


def curves(seed, measures):
    columns, risks, covariates = six_states(2279, seed)
    from recalibrax import History, assess  # before the clock starts, since names load on first use

    def assessed():
        history = History(*columns, absorbing=STATES[4:])
        return assess(
            risks, history.state_occupied(np.arange(2279), origin=STATES[0], horizon=5, censoring=rx.Cox(covariates))
        )

    def bands(assessments):
        boots = assessments.bootstrap(2000, measures=measures, progress=False)
        return [boot.band(np.quantile(risks[state], np.linspace(0, 1, 100))) for state, boot in boots.items()]

    def both():
        first, assessments = timed(assessed)
        return first, timed(bands, assessments)[0]

    return both(), both()


def million(seed):
    cohort = rx.simulate.competing_risks(1_000_000, slope=0.8, censored=0.3, seed=seed)

    def both():
        first, outcome = timed(cohort.outcome)
        return first, timed(lambda: str(rx.assess(cohort.predictions[1], outcome)))[0]

    return both(), both()


def main():
    seed = secrets.randbelow(10**6)
    print_header("case", "steps", "first call, s", "later, s")
    for title, steps, job in (
        (
            "2,279 subjects, six states, Cox; 2,000 replicates of the curves",
            "outcome and `assess` + bootstrap",
            (curves, seed, ["curve"]),
        ),
        ("the same, with every measure", "outcome and `assess` + bootstrap", (curves, seed, None)),
        ("1,000,000 censored subjects", "outcome + `assess`, printed", (million, seed)),
    ):
        print_row(title, steps, *(f"{one:.1f} + {two:.1f} = {one + two:.1f}" for one, two in in_new_process(*job)))
    print(f"\nSeed {seed}")


if __name__ == "__main__":
    main()
