"""Running a compiled kernel on several threads, whose helpers need not return to Python.

A fit is dozens of launches, often of a tenth of a millisecond each. Waking a thread takes about as
long, and so does handing it the GIL. So a helper takes its work from a `Board` inside compiled
code, and watches that for a moment after each launch. Only then does it go back to the pool.

No thread ever depends on a helper's coming, or spins for longer than that moment.
"""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np

from ..language import (
    KERNEL_CLOSURE_WORDS,
    Array,
    call_closure,
    compare_and_swap,
    fence,
    fetch_add,
    record,
)
from . import payback, threads

#: A thread without work looks at the board this many times, which takes about as long as it would
#: to wake it again: 0.08 ms.
_PATIENCE = 16_000
#: The smallest piece is this many to a grain.
_PIECES_PER_GRAIN = 64
#: Another thread is woken for each so many of those.
_PIECES_PER_HELPER = 32
#: With more pieces for each thread, the threads finish closer together.
_PIECES_PER_SEAT = 32
#: The caller returns to Python, where an interrupt is noticed, after so many grains.
_GRAINS_PER_TURN = 2
#: Items so costly that a grain has fewer than this form a single share, and so go in order. They
#: are searches, which can skip more once the earlier items are done.
_LEAST_GRAIN_FOR_SHARES = 128

#: Counters are this many int32s apart, so that no two share a cache line.
_LINE = 32
#: The counters: the pieces that are not finished, whether helpers are wanted, how the caller's
#: last turn ended, and from `_WAITING` on, for each seat, the pieces that no thread has taken.
_UNFINISHED, _WANTED, _OUTCOME, _WAITING = range(0, 4 * _LINE, _LINE)
#: A turn ends when all is done, when it has run enough pieces, or when its patience runs out.
_DONE, _PAUSED, _STALLED = range(3)
#: The plan: the first item and the end, the items in a piece, and the pieces in a share.
_START, _STOP, _PIECE, _SHARE = range(4)


@record
class Board:
    """The launch that is under way. Each thread has a *seat*, and the caller's is 0.

    A seat has a *share* of consecutive pieces, so its thread mostly stays with the same memory.
    """

    seats: int
    counters: Array
    #: These two change only while no piece is unfinished. The closure runs a range of items.
    plan: Array
    closure: Array

    def run_piece(self, seat: int) -> bool:
        """Run the next piece of a share, unless there is none or another thread takes it first."""
        at = _WAITING + seat * _LINE
        waiting = int(self.counters[at])
        if waiting == 0 or compare_and_swap(self.counters, at, waiting, waiting - 1) != waiting:
            return False
        fence()
        start = self.plan[_START] + ((seat + 1) * self.plan[_SHARE] - waiting) * self.plan[_PIECE]
        call_closure(self.closure, start, min(start + self.plan[_PIECE], self.plan[_STOP]))
        fence()
        fetch_add(self.counters, _UNFINISHED, -1)
        return True


def _take_turn(item: int, board: Board, seat: int, most_pieces: int) -> None:
    """Run pieces, those of the seat's own share first, for as long as there is cause to stay."""
    outcome = _PAUSED
    source = seat
    idle = 0
    while most_pieces != 0 and outcome == _PAUSED:
        source = seat if board.counters[_WAITING + seat * _LINE] else source
        if board.run_piece(source):
            most_pieces -= 1
            idle = 0
        elif board.counters[_WANTED if seat else _UNFINISHED] == 0:
            outcome = _DONE
        else:
            source = source + 1 if source + 1 < board.seats else 0
            idle += 1
            outcome = _STALLED if idle == _PATIENCE else _PAUSED
        fence()
    if seat == 0:
        board.counters[_OUTCOME] = outcome


class Launch(NamedTuple):
    """Some items of a kernel that has been compiled for these arguments."""

    kernel: Callable[..., None]
    items: range
    arguments: tuple[Any, ...]
    grain: int
    #: A progress bar that counts items, or None.
    bar: Any


class Crew:
    """The board of one calling thread, and the helpers that it has asked the pool for."""

    def __init__(self, seats: int, compiling: Callable[[], Any]) -> None:
        self.counters = np.zeros(_WAITING + seats * _LINE, np.int32)
        self.waiting = self.counters[_WAITING::_LINE]
        closure = np.zeros(KERNEL_CLOSURE_WORDS, np.int64)
        self.board = Board(seats, self.counters, np.zeros(4, np.int64), closure)
        self.closure_address = closure.ctypes.data
        self.take_turn = payback.compiler().compiled(_take_turn, (self.board, 0, 0), compiling)
        self.helpers: dict[int, Future[None]] = {}
        #: What the closure points into. It lives on for as long as a helper holds this crew.
        self.arguments: Any = None

    def run(self, launch: Launch) -> None:
        """Run a launch. After an error the crew is of no use: its helpers may still be at work."""
        kernel, items, self.arguments, grain, bar = launch
        counters, smallest = self.counters, -(-grain // _PIECES_PER_GRAIN)
        seats = min(-(-len(items) // smallest), self.board.seats)
        piece = min(max(len(items) // (seats * _PIECES_PER_SEAT), smallest), grain)
        shares = seats if grain >= _LEAST_GRAIN_FOR_SHARES else 1
        share = -(-len(items) // (shares * piece))
        self.board.plan[:] = items.start, items.stop, piece, share
        counters[_UNFINISHED], counters[_WANTED] = shares * share, 1
        kernel(0, 0, self.arguments, self.closure_address)
        try:
            self.waiting[:shares] = share
            self._recruit(min(_threads_worth_waking(len(items), grain), seats))
            turn, outcome = (self.board, 0, _GRAINS_PER_TURN * grain // piece), _PAUSED
            while outcome != _DONE:
                self.take_turn(0, 1, turn)
                if (outcome := counters.item(_OUTCOME)) == _STALLED:
                    self.dismiss()
                    threads.wait_for(self.helpers.values())
                if bar is not None:
                    bar.update(max(items.stop - counters.item(_UNFINISHED) * piece - bar.n, 0))
        except BaseException:  # After Ctrl-C, the helpers only finish the pieces that they have.
            self.waiting[:] = 0
            self.dismiss()
            raise
        self.arguments = None

    def has_helper(self, seat: int) -> bool:
        """Tell whether a thread is at a seat, or on its way there."""
        return seat in self.helpers and not self.helpers[seat].done()

    def dismiss(self) -> None:
        """Send idle helpers back to the pool at once."""
        self.counters[_WANTED] = 0

    def _recruit(self, seats: int) -> None:
        for seat in range(1, seats):
            if not self.has_helper(seat) and (helper := threads.submit(self._help, seat)):
                self.helpers[seat] = helper

    def _help(self, seat: int) -> None:
        while True:
            self.take_turn(0, 1, (self.board, seat, -1))
            if not self.waiting.any():  # A launch may have begun while this waited for the GIL.
                return


def _threads_worth_waking(count: int, grain: int) -> int:
    return -(-count * _PIECES_PER_GRAIN // (grain * _PIECES_PER_HELPER))


def _seats(workers: int) -> int:
    return 1 if threads.own().is_one_of_several else min(workers, threads.POOL_SIZE + 1)


def is_worth_sharing(count: int, grain: int, workers: int) -> bool:
    """Tell whether to `run` so many items in pieces, rather than all in one call."""
    if count * _PIECES_PER_GRAIN <= 2 * grain:
        return False
    if (seats := _seats(workers)) == 1:
        return count > grain
    crew = threads.own().crews.get(seats)
    return _threads_worth_waking(count, grain) > 1 or (crew is not None and crew.has_helper(1))


def run(launch: Launch, workers: int, compiling: Callable[[], Any]) -> None:
    """Run a launch on up to so many threads, with the calling thread's crew."""
    crews, seats = threads.own().crews, _seats(workers)
    crew = crews.pop(seats, None) or Crew(seats, compiling)
    crew.run(launch)
    crews[seats] = crew
