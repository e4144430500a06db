"""Living with the operating system: outputs, limits, forks and the compilation cache."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from recalibrax import InputError
from recalibrax.host.base import cgroups
from recalibrax.host.base.limits import host_memory
from recalibrax.host.base.runtime import core_count
from recalibrax.host.base.storage import write_atomically

posix = pytest.mark.skipif(os.name != "posix", reason="POSIX permissions and forks")


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode_and_is_whole_when_synced(tmp_path, monkeypatch, mode):
    (path := tmp_path / "a.csv").write_text("old")
    path.chmod(mode)
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor)))
    write_atomically({path: b"new rows"})
    assert (synced[0].st_size, synced[0].st_mode & 0o777, path.stat().st_mode & 0o777) == (8, mode, mode)


@posix
def test_a_link_is_written_through_and_a_pipe_is_left_alone(tmp_path):
    (link := tmp_path / "link.csv").symlink_to(real := tmp_path / "real.csv")
    write_atomically({link: b"new"})
    assert link.is_symlink()
    assert real.read_bytes() == b"new"
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(InputError, match="not an ordinary file"):
        write_atomically({pipe: b"new"})


def test_a_failed_write_names_the_output_and_leaves_the_old_one(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "a.csv").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space") as caught:
        write_atomically({path: b"new"})
    assert caught.value.filename == str(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


GROUPS = {
    "version 2 in a container": ("0::/", {"memory.max": "4096", "cpu.max": "50000 100000"}),
    "version 2 under Slurm": (
        "0::/slurm/job/step",
        {
            "slurm/job/step/memory.max": "max",
            "slurm/job/memory.max": "4096",
            "slurm/memory.max": "8192",
            "slurm/job/step/cpu.max": "max 100000",
            "slurm/cpu.max": "100000 100000",
        },
    ),
    "version 1 in a container": (
        "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n1:name=systemd:/",
        {"memory/memory.limit_in_bytes": "4096", "cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"},
    ),
    "version 1 under Slurm": (
        "4:memory:/job/step\n3:cpu:/job\n0::/",
        {
            "memory/job/step/memory.limit_in_bytes": "9223372036854771712",
            "memory/job/memory.limit_in_bytes": "4096",
            "cpu/cpu.cfs_quota_us": "-1",
            "cpu/cpu.cfs_period_us": "100000",
            "cpu/job/cpu.cfs_quota_us": "20000",
            "cpu/job/cpu.cfs_period_us": "100000",
        },
    ),
}


@pytest.mark.parametrize("name", GROUPS)
def test_limits_of_control_groups_are_seen(tmp_path, monkeypatch, name):
    monkeypatch.setattr(cgroups, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(cgroups, "_MOUNT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert core_count() == 64
    membership, files = GROUPS[name]
    for file, text in (files | {"cgroup": membership}).items():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(text + "\n")
    assert (host_memory(), core_count()) == (4096, 1)


FORKING = """
import multiprocessing
import recalibrax as rx

def slope():
    return float(rx.recalibrate([0.1] * 10 + [0.3] * 10, [1] + [0] * 9 + [1] * 3 + [0] * 7).slope)

def in_worker(job):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(job).get(60)

from recalibrax.host.base.runtime import in_float64
import jax

@in_float64()
def one():
    return float(jax.numpy.ones(()))

print(in_worker(one), one())
in_worker(slope)
"""


@posix
def test_a_worker_that_is_forked_after_jax_started_is_told_to_spawn():
    finished = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True)
    assert finished.stdout == "1.0 1.0\n"
    assert "'spawn'" in finished.stderr.splitlines()[-1]


CACHING = """
import os, pathlib
from recalibrax.app.cache import use_compilation_cache
use_compilation_cache()
import jax

def run():
    jax.clear_caches()
    assert jax.jit(lambda x: x + 1)(1) == 2

run()
[entry] = pathlib.Path(os.environ["JAX_COMPILATION_CACHE_DIR"]).glob("*lambda*")
whole = entry.stat().st_size
for size in (whole // 2, 0):
    os.truncate(entry, size)
    run()
    assert entry.stat().st_size > 0.9 * whole
"""


def test_a_truncated_cache_entry_is_replaced_without_a_word(tmp_path):
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
    finished = subprocess.run([sys.executable, "-c", CACHING], capture_output=True, text=True, env=environment)
    assert finished.returncode == 0, finished.stderr
    assert "Warning" not in finished.stderr


def test_a_program_that_the_shared_cache_holds_still_counts_as_a_compilation(compilations):
    """Otherwise the tests that count compilations would pass whenever another worker had run first."""

    def run_afresh():
        def only_in_this_test(x):
            return x + 1

        jax.jit(only_in_this_test)(1)

    run_afresh()
    run_afresh()
    assert len(list(Path(os.environ["JAX_COMPILATION_CACHE_DIR"]).glob("*only_in_this_test*"))) == 1
    assert len(compilations) == 2
