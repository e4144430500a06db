"""The same replicates on one device, on several, and in two processes on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import recalibrax as rx

EXAMPLE = Path(__file__).parents[2] / "examples" / "distributed_bootstrap.py"
SUBJECTS, REPLICATES = 60, 20_000  # so few subjects that some replicates need the row-wise fit


def start(out, *arguments, **environment):
    command = [
        sys.executable,
        EXAMPLE,
        "--subjects",
        str(SUBJECTS),
        "--replicates",
        str(REPLICATES),
        "--out",
        out,
        *arguments,
    ]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"} | environment
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def finish(*processes):
    try:
        return [process.communicate(timeout=240)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()


def start_pair(out, *second_only):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        shared = "--coordinator", f"127.0.0.1:{probe.getsockname()[1]}", "--processes", "2"
    return start(out, *shared, "--process", "0"), start(out, *shared, "--process", "1", *second_only)


@pytest.fixture(scope="module")
def expected():
    cohort = rx.simulate.competing_risks(SUBJECTS, slope=0.8, censored=0.3)
    boot = rx.recalibrate(cohort.predictions[1], cohort.outcome()).bootstrap(REPLICATES, seed=1)
    assert boot._replicates.refitted > 0
    return boot.draws["slope"]


def test_three_devices(expected, tmp_path):
    [output] = finish(start(tmp_path / "draws.npy", JAX_NUM_CPU_DEVICES="3"))
    assert "1 processes, 3 devices" in output
    assert_allclose(np.load(tmp_path / "draws.npy"), expected, rtol=0, atol=1e-8)


def test_two_processes(expected, tmp_path):
    output, _ = finish(*start_pair(tmp_path / "draws.npy"))
    assert "2 processes, 2 devices" in output
    assert_allclose(np.load(tmp_path / "draws.npy"), expected, rtol=0, atol=1e-8)


def test_processes_with_different_data_are_refused(tmp_path):
    for output in finish(*start_pair(tmp_path / "draws.npy", "--subjects", "61")):
        assert "must call it with the same data" in output
