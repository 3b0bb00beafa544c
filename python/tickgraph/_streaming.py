"""Turns a run that calls back with rows into a generator of them."""

import queue
import sys
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import TypeVar

Row = TypeVar("Row")
Result = TypeVar("Result")


def rows_of(
    run: Callable[[Callable[[Row], bool]], Result], cancel: Callable[[], None]
) -> Generator[Row, None, Result]:
    """`run` goes on in a thread of its own, and makes the next row while the reader works on the last."""
    rows: queue.SimpleQueue[Row | None] = queue.SimpleQueue()
    has_room = threading.Semaphore(1)
    reader_left = threading.Event()
    outcome: Future[Result] = Future()

    def on_row(row: Row) -> bool:
        has_room.acquire()
        rows.put(row)
        return not reader_left.is_set()

    def work() -> None:
        try:
            outcome.set_result(run(on_row))
        except BaseException as error:
            outcome.set_exception(error)
        rows.put(None)

    # A daemon, so that a generator which nobody finishes does not keep the program from ending.
    thread = threading.Thread(target=work, name="tickgraph stream", daemon=True)
    thread.start()
    try:
        while (row := rows.get()) is not None:
            has_room.release()
            yield row
    finally:
        if not sys.is_finalizing():
            reader_left.set()
            has_room.release()
            if not outcome.done():
                cancel()
            thread.join()
    return outcome.result()
