"""What the Python programs share of their speed mode."""

import random
import sys
from collections.abc import Callable, Iterator, Mapping


def key() -> int:
    return random.randint(1, 1000)


def requested() -> Iterator[str]:
    """Yields the name of a workload each time that it is to run."""
    for line in sys.stdin:
        name, count = line.split()
        yield from [name] * int(count)
        print("done", flush=True)


def serve(workloads: Mapping[str, Callable[[], object]]) -> None:
    for name in requested():
        workloads[name]()
