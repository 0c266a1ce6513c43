"""When a step is shared among threads, and how its rows are dealt out. It runs as native code.

Each thread is dealt the same run of chunks at every step, so that its rows stay in its cache, and
goes on to the others' when it has finished. The leader waits only for chunks that are under way:
a helper that is asleep, or never gets a core, holds nobody up. Where cores differ in speed, as when
one has a busy sibling, the leader's run slowly grows or shrinks until all finish together.
"""

from typing import Any

import numpy as np

from manyenv.compiler.abi import TILE, WORD
from manyenv.compiler.library.primitives import atomic, c_call, cast, select
from manyenv.compiler.runtime import tables
from manyenv.compiler.runtime.tables import get, put
from manyenv.compiler.threads import words as w
from manyenv.compiler.threads.clock import nanoseconds
from manyenv.compiler.threads.processor import load_modes, pause, save_modes

# In nanoseconds. Each thread needs this much to do if it is awake, or this if it must be woken.
_WORTH_SHARING, _WORTH_WAKING = 4_000, 50_000
# Helpers stay awake this long after a step, and only while steps come at least this closely.
_SPIN_TIME = 100_000
# A thread that waits lets others run after this long, as the one that it waits for may be one.
_PATIENCE = 10_000
# Between two looks at the clock, which would slow a thread on the same core.
_PAUSES = 32
# A step this long is always shared. For shorter ones, both ways are tried: see `_sharing_pays`.
_SURELY_PAYS = 1_000_000
# Up to this long, it matters which core's cache holds a row.
_SHORT_STEP = 500_000
# In steps: those after a switch that are not judged, a whole trial, and the stretch between two.
_SETTLING, _TRIAL, _SHORTEST_STRETCH, _LONGEST_STRETCH = 8, 16, 128, 4096
# Trials may cost one part in this many of the time.
_TRIALS_SHARE = 50
# Small chunks even out the threads' shares, but each has a cost of its own.
_CHUNKS_A_THREAD, _SHORTEST_CHUNK = 16, 8_000
# The shares change at most once in this many steps, since rows that move must cross between caches.
_BALANCING_STEPS = 32
_START, _STOP = tables.JOB_SPANS, tables.JOB_SPANS + 1
_NO_ROW, _ALL_CHUNKS = 2**62, 2**30


def lead(job: int) -> int:
    """It stands in for the job's kernel."""
    timing = get(job, tables.JOB_TIMING)
    pool = get(timing, w.TIMING_POOL)
    began, cost = _now(pool), get(timing, w.TIMING_COST)
    gap = _least(began - get(timing, w.TIMING_ENDED), _SPIN_TIME)
    wanted = cost // _WORTH_SHARING if gap < _SPIN_TIME else cost // _WORTH_WAKING
    wanted = _least(_least(wanted, get(pool, w.SIZE)), get(job, _STOP))
    parts = _least(wanted, _load(pool, w.PRESENT))
    pays = parts > 1 and (
        cost > _SURELY_PAYS or _sharing_pays(timing, get(timing, w.TIMING_LASTED) + gap)
    )
    # Calls from JAX can overlap. One leads, and the others work alone.
    if pays and _swap(pool, w.LED, 1) == 0:
        put(pool, w.SPIN_TIME, _SPIN_TIME if gap < _SPIN_TIME else 0)
        taken, spared = 0, cast(cost < _SHORT_STEP, int)
        while True:
            taken += _share(pool, timing, job, parts, spared)
            # A later round is light work on the first one's results, so it is best left in place.
            spared = _ALL_CHUNKS
            status = _gather_faults(pool, job)
            if status or not _goes_on(timing, job):
                break
        _balance(timing, _over(cost * TILE, get(job, _STOP)))
        _store(pool, w.LED, 0)
        ended = _now(pool)
    else:
        while True:
            status = _call(get(timing, w.TIMING_KERNEL), job, 0)
            if status or not _goes_on(timing, job):
                break
        ended = _now(pool)
        taken = ended - began
    # A running mean, capped so that one pause does not count as a slow env.
    put(timing, w.TIMING_COST, cost + (_least(taken, 4 * cost + _WORTH_SHARING) - cost) // 4)
    put(timing, w.TIMING_ENDED, ended)
    put(timing, w.TIMING_LASTED, ended - began)
    return status | (w.WANTS_HELPERS if wanted > parts else 0)


def _goes_on(timing: int, job: int) -> bool:
    gather = get(timing, w.TIMING_GATHER)
    return gather != 0 and _call(gather, job, 0) != 0


def _sharing_pays(timing: int, period: int) -> bool:
    """Keeps to the faster way for a stretch of steps, then gives the other a short trial.

    Results that cross between cores with no cache in common can cost more than sharing saves, as
    can a crowded machine, and either may change at any time. The last step's `period` includes
    what the caller did after it, since the caller pays for much of the crossing.
    """
    steps, total = get(timing, w.TIMING_STEPS) + 1, get(timing, w.TIMING_TOTAL)
    alone, stretch = get(timing, w.TIMING_ALONE), get(timing, w.TIMING_STRETCH)
    if steps > _SETTLING:
        total += period
    if steps >= _most(stretch, _TRIAL):
        mean, baseline = _most(1, _over(total, steps - _SETTLING)), get(timing, w.TIMING_BASELINE)
        if stretch == _TRIAL:
            faster = _least(mean, baseline)
            stretch = _over(_TRIAL * _TRIALS_SHARE * (_most(mean, baseline) - faster), faster)
            stretch = _least(_most(stretch, _SHORTEST_STRETCH), _LONGEST_STRETCH)
            alone = 1 - alone if mean >= baseline else alone
        else:
            stretch, alone = _TRIAL, 1 - alone
            put(timing, w.TIMING_BASELINE, mean)
        steps = total = 0
        put(timing, w.TIMING_ALONE, alone)
        put(timing, w.TIMING_STRETCH, stretch)
    put(timing, w.TIMING_STEPS, steps)
    put(timing, w.TIMING_TOTAL, total)
    return alone == 0


def _balance(timing: int, tile_time: int) -> None:
    steps = get(timing, w.TIMING_LAG_STEPS) + 1
    if steps == _BALANCING_STEPS:
        # A tile that moves changes the lag by twice its time, so the shares do not swing.
        lag, enough = get(timing, w.TIMING_LAG), steps * (tile_time + tile_time // 4)
        change = cast(lag > enough, int) - cast(lag < -enough, int)
        put(timing, w.TIMING_SHIFT, get(timing, w.TIMING_SHIFT) + change)
        put(timing, w.TIMING_LAG, 0)
        steps = 0
    put(timing, w.TIMING_LAG_STEPS, steps)


def _shift_chunks(pool: int, timing: int, chunks: int) -> None:
    """Say which chunks start later than in an even split. None may become empty."""
    last = get(pool, w.WORK_LAST_CHUNK)
    first = _over(chunks, get(pool, w.WORK_PARTS)) - cast(last != 0, int)
    smallest = get(pool, w.WORK_ROWS) - (chunks - 1) * get(pool, w.WORK_CHUNK)
    most = (smallest - 1) // TILE if first > 0 else 0
    shift = _most(-most, _least(get(timing, w.TIMING_SHIFT), most))
    put(timing, w.TIMING_SHIFT, shift)
    put(pool, w.WORK_SHIFT, shift)
    put(pool, w.WORK_FIRST_SHIFTED, first)
    put(pool, w.WORK_SHIFTED, (last or chunks) - first)


def _start_of(pool: int, index: int) -> int:
    """The helpers' chunks bear the shift in equal parts."""
    place, count = index - get(pool, w.WORK_FIRST_SHIFTED), get(pool, w.WORK_SHIFTED)
    tiles = _over(get(pool, w.WORK_SHIFT) * (count - place), count) if 0 <= place < count else 0
    return _least(index * get(pool, w.WORK_CHUNK) + tiles * TILE, get(pool, w.WORK_ROWS))


def _share(pool: int, timing: int, job: int, parts: int, spared: int) -> int:
    """Returns how long one thread would have taken over the job.

    A thread that has begun keeps its last `spared` chunks, as moving their rows would take longer.
    """
    rows, cost = get(job, _STOP), get(timing, w.TIMING_COST)
    chunk = _chunk_for(rows, parts, cost)
    chunks = _over(rows + chunk - 1, chunk)
    put(pool, w.WORK_KERNEL, get(timing, w.TIMING_KERNEL))
    put(pool, w.WORK_TABLE, get(job, tables.JOB_TABLE))
    put(pool, w.WORK_ROWS, rows)
    put(pool, w.WORK_CHUNK, chunk)
    put(pool, w.WORK_PARTS, parts)
    put(pool, w.WORK_SPARED, spared)
    put(pool, w.WORK_LAST_CHUNK, chunks - 1 if chunks > parts else 0)
    _shift_chunks(pool, timing, chunks)
    save_modes(pool + WORD * w.FLOAT_MODES)
    put(pool, w.FINISHED, 0)
    put(pool, w.ROUNDS, get(pool, w.ROUNDS) + 1)
    for place in range(parts):
        # The next chunk and the limit share a word, so a late helper never mixes two rounds'.
        dealt = _over(chunks * (place + 1), parts) * 2**32 + _over(chunks * place, parts)
        _store(_slot(pool, place), w.CHUNKS, dealt)
    for place in range(1, parts):
        _store(_slot(pool, place), w.CALLED, get(pool, w.ROUNDS))
        _rouse(pool, _slot(pool, place))

    own = _slot(pool, 0)
    began = _now(pool)
    own_rows = _work(pool, own)
    worked = now = _now(pool)
    while (finished := _load(pool, w.FINISHED)) < rows:
        _wait(pool, now - worked, pool + WORD * w.FINISHED, finished)
        now = _now(pool)
    if own_rows < rows:
        # Capped, so that one pause does not count as a slow core.
        lag = _most(-cost // 4, _least(_load(pool, w.FINISHED_AT) - worked, cost // 4))
        put(timing, w.TIMING_LAG, get(timing, w.TIMING_LAG) + lag)
    return _over((worked - began) * rows, own_rows) if own_rows else cost


def _wait(pool: int, so_far: int, word: int, known: int) -> None:
    """For a moment, or until the word changes."""
    if so_far > _PATIENCE:
        _call(get(pool, w.YIELD), pool, 0)
        return
    for _ in range(_PAUSES):
        if atomic("load", word) != known:
            return
        pause()


def _chunk_for(rows: int, parts: int, cost: int) -> int:
    """Whole cache lines of flags if there are rows enough, or else whole vectors."""
    each = 1
    # A power of two, so that the split seldom changes with the estimate.
    while each < _CHUNKS_A_THREAD and 2 * each * parts * _SHORTEST_CHUNK <= cost:
        each *= 2
    chunk = _over(rows - 1, parts * each) + 1
    unit = 64 if chunk >= 64 else 8 if chunk >= 8 else 1
    return _over(chunk + unit - 1, unit) * unit


def _work(pool: int, own: int) -> int:
    """Take chunks until there are none. Returns how many rows that was."""
    done, parts, first = 0, _load(pool, w.WORK_PARTS), get(own, w.PLACE)
    for place in range(first, first + parts):
        slot = _slot(pool, place - _over(place, parts) * parts)
        while _has_chunk(_load(slot, w.CHUNKS) + (0 if slot == own else _spared(pool, slot))):
            claim = _add(slot, w.CHUNKS, 1)
            if _has_chunk(claim):
                # The round cannot end before this chunk is counted, so its words hold still.
                if first != 0 and done == 0:
                    # The leader may flush subnormals to zero, and all rows must round alike.
                    load_modes(pool + WORD * w.FLOAT_MODES)
                done += _run_chunk(pool, own, claim & 0xFFFFFFFF)
    if done:
        if first != 0:
            _store(pool, w.FINISHED_AT, _now(pool))
        _add(pool, w.FINISHED, done)
    return done


def _spared(pool: int, slot: int) -> int:
    return _load(pool, w.WORK_SPARED) if _load(slot, w.ANSWERED) == _load(slot, w.CALLED) else 0


def _has_chunk(chunks: int) -> bool:
    return chunks & 0xFFFFFFFF < chunks >> 32


def _run_chunk(pool: int, own: int, index: int) -> int:
    # The leader starts with the last rows. Then it has both ends of each result array, which share
    # their cache lines with the allocator's own words.
    if last := get(pool, w.WORK_LAST_CHUNK):
        index = index - 1 if index else last
    start, stop = _start_of(pool, index), _start_of(pool, index + 1)
    put(own, tables.JOB_TABLE, get(pool, w.WORK_TABLE))
    put(own, tables.JOB_SPAN_COUNT, 1)
    put(own, _START, start)
    put(own, _STOP, stop)
    if _call(get(pool, w.WORK_KERNEL), own, 0):
        row = get(own, tables.JOB_FAULT_ROW)
        if get(own, w.FAULT) == 0 or row < get(own, w.FAULT_ROW):
            put(own, w.FAULT_ROW, row)
            put(own, w.FAULT, get(own, tables.JOB_FAULT))
            _store(pool, w.ANY_FAULT, 1)
    return stop - start


def _gather_faults(pool: int, job: int) -> int:
    """Each chunk reports its first fault. Report the lowest of those rows."""
    if get(pool, w.ANY_FAULT) == 0:
        return 0
    put(pool, w.ANY_FAULT, 0)
    put(job, tables.JOB_FAULT_ROW, _NO_ROW)
    for place in range(get(pool, w.SIZE)):
        slot = _slot(pool, place)
        if get(slot, w.FAULT) and get(slot, w.FAULT_ROW) < get(job, tables.JOB_FAULT_ROW):
            put(job, tables.JOB_FAULT_ROW, get(slot, w.FAULT_ROW))
            put(job, tables.JOB_FAULT, get(slot, w.FAULT))
        put(slot, w.FAULT, 0)
    return tables.FAULTED


def serve(own: int) -> int:
    """A helper's life."""
    pool = get(own, w.POOL)
    if _swap(own, w.TAKEN, 1):
        return 0
    worked = spin_time = 0
    while _load(pool, w.STOPPING) == 0:
        called = _load(own, w.CALLED)
        if called != get(own, w.ANSWERED):
            _store(own, w.ANSWERED, called)
            _work(pool, own)
            worked, spin_time = _now(pool), _load(pool, w.SPIN_TIME)
        elif (idle := _now(pool) - worked) < spin_time:
            _wait(pool, idle, own + WORD * w.CALLED, called)
        else:
            # A call that comes just now is missed, and the leader does that step's work.
            _store(own, w.ASLEEP, 1)
            _call(get(pool, w.ACQUIRE), get(own, w.LOCK), 1)
    _store(own, w.TAKEN, 0)
    return 0


def wake(pool: int) -> int:
    """Rouse the helpers that sleep."""
    for place in range(get(pool, w.SIZE)):
        _rouse(pool, _slot(pool, place))
    return 0


def _rouse(pool: int, slot: int) -> None:
    if _load(slot, w.ASLEEP) and _swap(slot, w.ASLEEP, 0):
        _call(get(pool, w.RELEASE), get(slot, w.LOCK), 0)


def _slot(pool: int, place: int) -> int:
    return get(pool, w.FIRST_SLOT) + WORD * w.SLOT_WORDS * place


def _now(pool: int) -> int:
    return nanoseconds(get(pool, w.NOW))


def _call(function: int, address: int, flag: int) -> Any:
    """C's `int function(void *, int)`. The function may ignore either argument."""
    return cast(c_call(function, np.int32, address, cast(flag, np.int32)), int)


def _load(words: int, index: int) -> Any:
    return atomic("load", words + WORD * index)


def _store(words: int, index: int, value: int) -> None:
    atomic("store", words + WORD * index, value)


def _add(words: int, index: int, value: int) -> Any:
    return atomic("add", words + WORD * index, value)


def _swap(words: int, index: int, value: int) -> Any:
    return atomic("xchg", words + WORD * index, value)


def _over(number: int, divisor: int) -> int:
    return number // _most(divisor, 1)


def _least(first: int, second: int) -> Any:
    return select(first < second, first, second)


def _most(first: int, second: int) -> Any:
    return select(first > second, first, second)
