"""Write the two simulated files that multisite.toml reads: python configs/simulate_sites.py [FOLDER]

The true log odds are a + b * logit(risk). Over sites, a is normal with mean -0.4 and standard deviation 0.4, and b
with mean 0.75 and standard deviation 0.1.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, logit

SIZES = np.array([30, 40, 50, 60, 70, 80, 90, 100, 110, 120, 120, 130])


def write(folder: Path) -> None:
    random = np.random.RandomState(0)  # its stream is frozen across NumPy's releases
    intercept, slope = random.normal(-0.4, 0.4, len(SIZES)), random.normal(0.75, 0.1, len(SIZES))
    site = np.repeat(np.arange(len(SIZES)), SIZES)
    for name in ("simulated_sites.csv", "simulated_sites_later.csv"):
        risk = expit(random.normal(-1, 1.2, len(site))).round(4)
        died = random.uniform(size=len(site)) < expit(intercept[site] + slope[site] * logit(risk))
        columns = {"site": [f"Site {chr(ord('A') + i)}" for i in site], "risk": risk, "died": died.astype(int)}
        pd.DataFrame(columns).to_csv(folder / name, index=False, lineterminator="\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
