"""One bootstrap shared by many processes, on one host or several.

Under Slurm, which tells JAX where the processes are:

    srun --nodes=4 --ntasks-per-node=8 --gpus-per-node=8 python examples/distributed_bootstrap.py

By hand on one machine, once for each of `--process 0` and `--process 1`:

    python examples/distributed_bootstrap.py --coordinator 127.0.0.1:7777 --processes 2 --process 0

Every process fits the same cohort and ends with all the replicates.
"""

import argparse
import os

import jax
import numpy as np

import recalibrax as rx

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--coordinator", help="host:port of process 0, which listens on that address only")
parser.add_argument("--processes", type=int)
parser.add_argument("--process", type=int)
parser.add_argument("--subjects", type=int, default=100_000)
parser.add_argument("--replicates", type=int, default=100_000)
parser.add_argument("--out", help="a .npy file for the slope's replicates")
options = parser.parse_args()

if options.coordinator or "SLURM_STEP_NODELIST" in os.environ:
    jax.distributed.initialize(
        options.coordinator, options.processes, options.process, coordinator_bind_address=options.coordinator
    )

cohort = rx.simulate.competing_risks(options.subjects, slope=0.8, censored=0.3)
boot = rx.recalibrate(cohort.predictions[1], cohort.outcome()).bootstrap(options.replicates, seed=1)
if jax.process_index() == 0:
    print(f"{jax.process_count()} processes, {jax.device_count()} devices\n{boot}")
    if options.out:
        np.save(options.out, boot.draws["slope"])
