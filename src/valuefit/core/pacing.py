"""Running a compiled loop in slices, so that progress shows and Ctrl-C is heard."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

SLICE_SECONDS = 0.05
_MOST_GROWTH = 16


@contextlib.contextmanager
def _deferred_interrupt() -> Iterator[list[bool]]:
    """Note a first Ctrl-C in the list, where it would have raised. A second one raises at once."""
    heard: list[bool] = []
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield heard
        return

    def note(*_: Any) -> None:
        if heard:
            raise KeyboardInterrupt
        heard.append(True)

    signal.signal(signal.SIGINT, note)
    try:
        yield heard
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def paced(advance: Callable[[int], bool], first: int = 1, most: int = 2**40) -> int:
    """Call `advance(count)` until it returns false, with counts that take about 50 ms each. Give the last count.

    Ctrl-C raises `KeyboardInterrupt` between two calls, so that what they change is left whole.
    """
    count, going = first, True
    with _deferred_interrupt() as heard:
        while going:
            start = time.perf_counter()
            going = advance(count)
            if heard:
                raise KeyboardInterrupt
            growth = min(SLICE_SECONDS / (time.perf_counter() - start + 1e-9), _MOST_GROWTH)
            count = max(1, min(int(count * growth), most))
    return count
