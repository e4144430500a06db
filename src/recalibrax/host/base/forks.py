"""JAX's threads do not survive a fork, so a forked worker that computes would wait for them for ever.

The package imports this at once, so that a fork is seen even if only the user's own code has started JAX.
"""

import os
import sys

_started_before_fork = False
_stranded = False


def refuse_forked_worker() -> None:
    if _stranded:
        raise RuntimeError(
            "This process was forked after JAX had started, and would hang. Start workers with 'spawn', as in "
            "multiprocessing.get_context('spawn').Pool() or ProcessPoolExecutor(mp_context=that context)."
        )


def _before_fork() -> None:
    global _started_before_fork
    bridge = sys.modules.get("jax._src.xla_bridge")  # every public way to ask would start JAX
    _started_before_fork = bridge is not None and bridge.backends_are_initialized()


def _in_child() -> None:
    global _stranded
    _stranded = _started_before_fork


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
