"""Running a compiled kernel on several threads, whose helpers need not return to Python.

A fit is dozens of launches, often of a tenth of a millisecond each. Waking a thread takes about as
long, and so does handing it the GIL. So a helper takes its work from a `Board` inside compiled
code, and watches that for a moment after each launch. Only then does it go back to the pool.

The caller writes a launch's plan and closure, and then publishes its *pieces* by setting the
counters of waiting ones. A thread takes a piece by counting one down, and only then reads the plan.
The plan does not change until every piece has been counted as finished, so it is never stale.
The caller takes pieces too, and never depends on a helper's coming.
"""

import ctypes
import functools
import math
import time
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..language import (
    CLOSURE_WORDS,
    Array,
    call_closure,
    compare_and_swap,
    fence,
    fetch_add,
    record,
)
from . import threads
from .closures import Closure, Compiling
from .pool import Job

if TYPE_CHECKING:
    from tqdm import tqdm

#: A thread without work looks at the board this many times, at one share each time. That takes
#: about as long as it would to wake it again: 0.08 ms. It must exceed the number of threads.
_PATIENCE = 16_000
#: A piece is at most a grain of items (see `Backend.launch`), and at least this share of one.
_SMALLEST_PIECE = 1 / 64
#: Within those limits each thread gets this many pieces, so that all finish close together.
_PIECES_PER_THREAD = 32
#: A sleeping thread is worth waking for this share of a grain.
_WORTH_WAKING = 1 / 2
#: Items so costly that a grain has fewer than this are not split into shares, but go in order.
#: They are searches, which can skip more once the earlier items are done.
_LEAST_GRAIN_FOR_SHARES = 128
#: A *turn* is one stay in compiled code. Only between the caller's turns is an interrupt noticed,
#: so they last at most this many grains, and get shorter if they take over so many seconds.
_GRAINS_PER_TURN, _TURN_SECONDS = 2, 5e-3
#: A search skips most items, so its turns may grow to this many pieces, however costly they can be.
_MOST_COSTLY_PIECES = 8
#: A search can cost far more than its grain says, so its pieces are at most this share of one.
_LARGEST_SEARCH_PIECE = 1 / 8

#: Counters are this many int32s apart, so that no two share a cache line.
_LINE = 32
#: The counters: the pieces that are not finished, whether helpers are wanted, and from `_WAITING`
#: on, for each seat, the pieces that no thread has taken.
_UNFINISHED, _WANTED, _WAITING = range(0, 3 * _LINE, _LINE)
#: A turn ends when all is done, when it has run enough pieces, or when its patience runs out.
_DONE, _PAUSED, _STALLED = range(3)
#: The plan: the number of items, the items in a piece, and the pieces in a share.
_COUNT, _PIECE, _SHARE = range(3)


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
        fence()  # The plan is read after the piece is taken. Pieces past its end are empty.
        start = ((seat + 1) * self.plan[_SHARE] - waiting) * self.plan[_PIECE]
        call_closure(self.closure, start, min(start + self.plan[_PIECE], self.plan[_COUNT]))
        fence()  # The results are written before the piece counts as finished.
        fetch_add(self.counters, _UNFINISHED, -1)
        return True


def _publish(shares: int, share: int, board: Board) -> None:
    """Offer so many shares of so many pieces each."""
    board.plan[_SHARE] = share
    board.counters[_UNFINISHED] = shares * share
    board.counters[_WANTED] = 1
    fence()  # Whoever sees a piece waiting sees the plan and the closure too.
    for seat in range(shares):
        board.counters[_WAITING + seat * _LINE] = share


def _take_turn(seat: int, most_pieces: int, board: Board) -> int:
    """Run up to `most_pieces`, or any number for -1, taking those of the seat's own share first.

    Without a piece, the caller stays until all are finished, and a helper until it is dismissed.
    """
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
        fence()  # This makes the counters be read anew, and shows the caller all results.
    return outcome


class Launch(NamedTuple):
    """A kernel's items, and the closure that runs a range of them."""

    run_items: Closure
    items: int
    grain: int
    is_search: bool
    #: A progress bar that counts items.
    bar: "tqdm | None"


class Crew:
    """The board of one calling thread, and the helpers that it has asked the pool for."""

    def __init__(self, seats: int, compiling: Compiling) -> None:
        self.counters = np.zeros(_WAITING + seats * _LINE, np.int32)
        self.waiting = self.counters[_WAITING::_LINE]
        self.plan, closure = np.zeros(3, np.int64), np.zeros(CLOSURE_WORDS, np.int64)
        self.seats, self.closure_address = seats, closure.ctypes.data
        board = Board(seats, self.counters, self.plan, closure)
        self.publish = Closure(compiling, _publish, board)
        self.take_turn = Closure(compiling, _take_turn, board)
        self.helpers: dict[int, Job] = {}
        #: It keeps the kernel's arrays alive for as long as a helper holds this crew.
        self.run_items: Closure | None = None

    def run(self, launch: Launch) -> None:
        """Run a launch. After an error the crew is of no use: its helpers may still be at work."""
        count, grain = launch.items, launch.grain
        smallest = math.ceil(grain * _SMALLEST_PIECE)
        largest = math.ceil(grain * _LARGEST_SEARCH_PIECE) if launch.is_search else grain
        seats = min(-(-count // smallest), self.seats)
        piece = min(max(count // (seats * _PIECES_PER_THREAD), smallest), largest)
        try:
            self._post(launch, piece, seats if grain >= _LEAST_GRAIN_FOR_SHARES else 1)
            self._recruit(min(math.ceil(count / (grain * _WORTH_WAKING)), seats))
            self._lead(launch, piece)
        except BaseException:  # After Ctrl-C, the helpers only finish the pieces that they have.
            self.waiting[:] = 0
            self.dismiss()
            raise
        self.run_items = None

    def has_helper(self, seat: int) -> bool:
        """Tell whether a thread is at a seat, or on its way there."""
        return seat in self.helpers and not self.helpers[seat].is_done

    def dismiss(self) -> None:
        """Send idle helpers back to the pool at once."""
        self.counters[_WANTED] = 0

    def _post(self, launch: Launch, piece: int, shares: int) -> None:
        self.run_items, words = launch.run_items, launch.run_items.words
        ctypes.memmove(self.closure_address, words, ctypes.sizeof(words))
        self.plan[_COUNT], self.plan[_PIECE] = launch.items, piece
        self.publish(shares, -(-launch.items // (shares * piece)))

    def _recruit(self, seats: int) -> None:
        for seat in range(1, seats):
            if not self.has_helper(seat):
                self.helpers[seat] = threads.submit(functools.partial(self._help, seat))

    def _lead(self, launch: Launch, piece: int) -> None:
        """Take the caller's turns, until all pieces are finished."""
        most, bar, outcome = _GRAINS_PER_TURN * launch.grain // piece, launch.bar, _PAUSED
        pieces, most = (2, max(most, _MOST_COSTLY_PIECES)) if launch.is_search else (most, most)
        while outcome != _DONE:
            began = time.perf_counter()
            outcome = int(self.take_turn(0, pieces))
            is_quick = time.perf_counter() - began < _TURN_SECONDS
            pieces = min(8 * pieces, most) if is_quick else max(pieces // 4, 1)
            if outcome == _STALLED:
                self.dismiss()  # The last pieces take long, so sleep until they are done.
                for helper in self.helpers.values():
                    helper.finish()
            if bar is not None:
                left = self.counters.item(_UNFINISHED) * piece
                bar.update(max(launch.items - left - bar.n, 0))

    def _help(self, seat: int) -> None:
        while True:
            self.take_turn(seat, -1)
            # A launch may have begun while this thread waited for the GIL.
            if not (self.counters[_WANTED] and self.waiting.any()):
                return


def _seats(workers: int) -> int:
    return 1 if threads.own().is_one_of_several else min(workers, threads.POOL_SIZE + 1)


def is_worth_sharing(count: int, grain: int, workers: int) -> bool:
    """Tell whether to `run` so many items in pieces, rather than all in one call.

    That needs more than two pieces, and a helper that is awake or worth waking. A single thread
    needs pieces only to notice an interrupt.
    """
    if count <= 2 * _SMALLEST_PIECE * grain:
        return False
    if (seats := _seats(workers)) == 1:
        return count > grain
    crew = threads.own().crews.get(seats)
    return count > _WORTH_WAKING * grain or (crew is not None and crew.has_helper(1))


def run(launch: Launch, workers: int, compiling: Compiling) -> None:
    """Run a launch on up to so many threads, with the calling thread's crew."""
    crews, seats = threads.own().crews, _seats(workers)
    # It is taken out while in use, so that an error drops it, and a nested launch gets another.
    crew = crews.pop(seats, None) or Crew(seats, compiling)
    crew.run(launch)
    crews[seats] = crew
