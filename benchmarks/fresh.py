"""Running a measurement in a process of its own, so that nothing is compiled yet and the peak memory is its own."""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor


def timed(function, *arguments, **options):
    """Seconds, and the result."""
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def peak_gib(who=resource.RUSAGE_SELF):
    return resource.getrusage(who).ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20)


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print_row(*cells)
    print("|---|" + "--:|" * (len(cells) - 1))
