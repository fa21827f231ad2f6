"""Running a compiled kernel on several threads, whose helpers need not return to Python.

A fit is dozens of launches, often of a tenth of a millisecond each. Waking a thread takes about as
long, and so does handing it the GIL. So a helper takes its work from a `Board` inside compiled
code, and watches that for a moment after each launch. Only then does it go back to the pool.

The caller writes a launch's plan, and then publishes its *pieces* by setting the counters of
waiting ones. A thread takes a piece by counting one down, and only then reads the plan.
The plan does not change until every piece has been counted as finished, so it is never stale.
The caller takes pieces too, and never depends on a helper's coming.
"""

import ctypes
import functools
import math
import time
from typing import TYPE_CHECKING

import numpy as np

from ..contract import Backend
from ..forks import at_fork
from ..language import Array, call_closure, compare_and_swap, fence, fetch_add, record, words_at
from .closures import Bound, bind
from .threads import Job, is_shared, pool

if TYPE_CHECKING:
    from tqdm import tqdm

#: A thread without work looks at the board this many times, at one share each time. That takes
#: about as long as it would to wake it again: 0.08 ms. It must exceed the number of threads.
_PATIENCE = 16_000
#: A piece is at most a grain of items (see `Backend.launch`), and at least this share of one.
_SMALLEST_PIECE = 1 / 64
#: So up to this share of a grain, a launch is a single call.
NEVER_SHARED = 2 * _SMALLEST_PIECE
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
#: A search skips most items, so its turns may grow to this many pieces, within so many grains.
_MOST_COSTLY_PIECES, _MOST_COSTLY_GRAINS = 8, 256
#: A search can cost far more than its grain says, so its pieces are at most this share of one.
_LARGEST_SEARCH_PIECE = 1 / 8

#: Counters are this many int32s apart, so that no two share a cache line.
_LINE = 32
#: The counters: the pieces that are not finished, whether helpers are wanted, and from `_WAITING`
#: on, for each seat, the pieces that no thread has taken.
_UNFINISHED, _WANTED, _WAITING = range(0, 3 * _LINE, _LINE)
#: A turn ends when all is done, when it has run enough pieces, or when its patience runs out.
_DONE, _PAUSED, _STALLED = range(3)
#: The plan: the address of the closure that runs a range of items, the number of items, the items
#: in a piece, and the pieces in a share.
_CLOSURE, _COUNT, _PIECE, _SHARE = range(4)


@record
class Board:
    """The launch that is under way. Each thread has a *seat*, and the caller's is 0.

    A seat has a *share* of consecutive pieces, so its thread mostly stays with the same memory.
    """

    seats: int
    counters: Array
    plan: Array

    def run_piece(self, seat: int) -> bool:
        """Run the next piece of a share, unless there is none or another thread takes it first."""
        at = _WAITING + seat * _LINE
        waiting = int(self.counters[at])
        if waiting == 0 or compare_and_swap(self.counters, at, waiting, waiting - 1) != waiting:
            return False
        fence()  # The plan is read after the piece is taken. Pieces past its end are empty.
        start = ((seat + 1) * self.plan[_SHARE] - waiting) * self.plan[_PIECE]
        stop = min(start + self.plan[_PIECE], self.plan[_COUNT])
        call_closure(words_at(self.plan[_CLOSURE]), start, stop)
        fence()  # The results are written before the piece counts as finished.
        fetch_add(self.counters, _UNFINISHED, -1)
        return True


def _publish(shares: int, share: int, board: Board) -> None:
    """Offer so many shares of so many pieces each."""
    board.counters[_UNFINISHED] = shares * share
    board.counters[_WANTED] = 1
    fence()  # Whoever sees a piece waiting sees the plan too.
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


class Crew:
    """A board, and the helpers that have been asked to watch it. It serves one caller at a time."""

    def __init__(self, backend: Backend, seats: int) -> None:
        self.counters = np.zeros(_WAITING + seats * _LINE, np.int32)
        self.waiting = self.counters[_WAITING::_LINE]
        self.board = Board(seats, self.counters, np.zeros(4, np.int64))
        call, closure = bind(backend, (_publish, self.board))
        self.publish = functools.partial(call, closure)
        call, closure = bind(backend, (_take_turn, self.board))
        self.take_turn = functools.partial(call, closure)
        self.helpers: dict[int, Job] = {}
        #: What the closure points into must live for as long as a helper may be running a piece.
        self.in_use: object = None

    def run(self, count: int, grain: float, is_search: bool, bar: "tqdm | None") -> None:
        """Run the closure of the plan for so many items."""
        costly = min(_MOST_COSTLY_PIECES, math.ceil(_MOST_COSTLY_GRAINS * grain))
        grain = math.ceil(grain)
        smallest = math.ceil(grain * _SMALLEST_PIECE)
        largest = math.ceil(grain * _LARGEST_SEARCH_PIECE) if is_search else grain
        seats = min(-(-count // smallest), self.board.seats)
        piece = min(max(count // (seats * _PIECES_PER_THREAD), smallest), largest)
        shares = seats if grain >= _LEAST_GRAIN_FOR_SHARES else 1
        share = -(-count // (shares * piece))
        self.board.plan[_COUNT:] = count, piece, share
        self.publish(shares, share)
        for seat in range(1, min(math.ceil(count / (grain * _WORTH_WAKING)), seats)):
            if not self.has_helper(seat):
                self.helpers[seat] = pool.submit(functools.partial(self._help, seat))

        most, outcome = _GRAINS_PER_TURN * grain // piece, _PAUSED
        pieces, most = (min(2, costly), max(most, costly)) if is_search else (most, most)
        while outcome != _DONE:
            began = time.perf_counter()
            outcome = int(self.take_turn(0, pieces))
            is_quick = time.perf_counter() - began < _TURN_SECONDS
            pieces = min(8 * pieces, most) if is_quick else max(pieces // 4, 1)
            if outcome == _STALLED:
                self.counters[_WANTED] = 0  # The last pieces take long, so sleep until they end.
                for helper in self.helpers.values():
                    helper.finish()
            if bar is not None:
                bar.update(max(count - self.counters.item(_UNFINISHED) * piece - bar.n, 0))

    def has_helper(self, seat: int) -> bool:
        """Tell whether a thread is at a seat, or on its way there."""
        return seat in self.helpers and self.helpers[seat].function is not None

    def _help(self, seat: int) -> None:
        while True:
            self.take_turn(seat, -1)
            # A launch may have begun while this thread waited for the GIL.
            if not (self.counters[_WANTED] and self.waiting.any()):
                return


#: The crews that are not in use, by their number of seats.
_spare: dict[int, Crew] = {}
at_fork(after_in_child=_spare.clear)


def run(backend: Backend, bound: Bound, count: int, grain: float, tracked: bool) -> None:
    """Call a bound function for ranges that cover so many items, as `Backend.launch` describes."""
    call, closure = bind(backend, bound)
    seats = 1 if is_shared.get() else min(backend.workers, pool.size + 1)
    bar, crew = backend.bar if tracked else None, _spare.get(seats)
    # Pieces need a helper that is awake or worth waking. A single thread needs them only to notice
    # an interrupt.
    is_awake = crew is not None and crew.has_helper(1)
    at_once = 1 if seats == 1 else NEVER_SHARED if is_awake else _WORTH_WAKING
    if bar is not None:
        bar.reset(count)
    if count <= (at_once * math.ceil(grain) if bar is None else 0):
        call(closure, 0, count)
        return
    crew = _spare.pop(seats, None) or Crew(backend, seats)
    crew.in_use, crew.board.plan[_CLOSURE] = (closure, bound), ctypes.addressof(closure)
    try:
        crew.run(count, grain, tracked, bar)
    except BaseException:  # The helpers finish the pieces that they have, so the crew is dropped.
        crew.waiting[:] = crew.counters[_WANTED] = 0
        raise
    crew.in_use, _spare[seats] = None, crew
