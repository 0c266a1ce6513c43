"""The native side of `thread_pool.py`: when a step is shared, and how its rows are dealt out.

Each thread is dealt the same run of chunks at every step, so that its rows stay in its cache, and
goes on to the others' when it has finished. The leader waits only for chunks that are under way:
a helper that is asleep, or never gets a core, holds nobody up.
"""

from typing import Any

from llvmlite import ir
from numba import njit
from numba.core import types
from numba.core.registry import cpu_target

from manyenv.sources.compiled import kernel, thread_pool
from manyenv.sources.compiled.compiler.atomics import add, at, call, clock, load, store, swap

# In nanoseconds. Each thread needs this much to do if it is awake, or this if it must be woken.
_WORTH_SHARING, _WORTH_WAKING = 8_000, 50_000
# Helpers stay awake this long after a step, and only while steps come at least this closely.
_SPIN_TIME = 100_000
# The leader lets a helper that may be on its own core run after this long.
_PATIENCE = 10_000
# A step this long is always shared. For shorter ones, both ways are tried: see `_sharing_pays`.
_SURELY_PAYS = 1_000_000
# In steps: those after a switch that are not judged, a whole trial, and the stretch between two.
_SETTLING, _TRIAL, _SHORTEST_STRETCH, _LONGEST_STRETCH = 8, 16, 128, 4096
_LOST_TO_TRIALS = 0.02
# Small chunks even out the threads' shares, but each has a cost of its own.
_CHUNKS_A_THREAD, _SHORTEST_CHUNK = 16, 4_000
_START, _STOP = kernel.JOB_SPANS, kernel.JOB_SPANS + 1
_NO_ROW = 2**62

_native = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy", _nrt=False)
_get_float_modes, _set_float_modes = (
    types.ExternalFunction(name, types.int32(types.CPointer(types.int64)))
    for name in ("fegetenv", "fesetenv")
)


@_native
def _lead(job: Any) -> int:
    timing = at(job[kernel.JOB_TIMING])
    words = at(timing[thread_pool.TIMING_POOL])
    began, cost, rows = _now(words), timing[thread_pool.TIMING_COST], job[_STOP]
    gap = min(began - timing[thread_pool.TIMING_ENDED], _SPIN_TIME)
    wanted = cost // (_WORTH_SHARING if gap < _SPIN_TIME else _WORTH_WAKING)
    wanted = min(wanted, words[thread_pool.SIZE], rows)
    parts = min(wanted, load(words, thread_pool.PRESENT))
    pays = parts > 1 and (
        cost > _SURELY_PAYS or _sharing_pays(timing, timing[thread_pool.TIMING_LASTED] + gap)
    )
    # Calls from JAX can overlap. One leads, and the others work alone.
    if pays and not swap(words, thread_pool.LED, 1):
        words[thread_pool.SPIN_TIME] = _SPIN_TIME if gap < _SPIN_TIME else 0
        status, taken = _share(words, timing, job, parts)
        store(words, thread_pool.LED, 0)
        ended = _now(words)
    else:
        status = call(timing[thread_pool.TIMING_KERNEL], job, 0)
        ended = _now(words)
        taken = ended - began
    # A running mean, capped so that one pause does not count as a slow env.
    timing[thread_pool.TIMING_COST] = cost + (min(taken, 4 * cost + _WORTH_SHARING) - cost) // 4
    timing[thread_pool.TIMING_ENDED], timing[thread_pool.TIMING_LASTED] = ended, ended - began
    return status | (thread_pool.WANTS_HELPERS if wanted > parts else 0)


@_native
def _sharing_pays(timing: Any, period: int) -> bool:
    """Keeps to the faster way for a stretch of steps, then gives the other a short trial.

    Results that cross between cores with no cache in common can cost more than sharing saves, as
    can a crowded machine, and either may change at any time. The last step's `period` includes
    what the caller did after it, since the caller pays for much of the crossing.
    """
    timing[thread_pool.TIMING_STEPS] += 1
    judged = timing[thread_pool.TIMING_STEPS] - _SETTLING
    if judged > 0:
        timing[thread_pool.TIMING_TOTAL] += period
    if timing[thread_pool.TIMING_STEPS] >= max(timing[thread_pool.TIMING_STRETCH], _TRIAL):
        mean, baseline = (
            max(1, timing[thread_pool.TIMING_TOTAL] // max(1, judged)),
            timing[thread_pool.TIMING_BASELINE],
        )
        if timing[thread_pool.TIMING_STRETCH] == _TRIAL:
            stretch = int(
                _TRIAL * abs(mean - baseline) / max(1, min(mean, baseline)) / _LOST_TO_TRIALS
            )
            timing[thread_pool.TIMING_STRETCH] = min(
                max(stretch, _SHORTEST_STRETCH), _LONGEST_STRETCH
            )
            timing[thread_pool.TIMING_ALONE] ^= mean >= baseline
        else:
            timing[thread_pool.TIMING_STRETCH], timing[thread_pool.TIMING_BASELINE] = _TRIAL, mean
            timing[thread_pool.TIMING_ALONE] ^= 1
        timing[thread_pool.TIMING_STEPS] = timing[thread_pool.TIMING_TOTAL] = 0
    return not timing[thread_pool.TIMING_ALONE]


@_native
def _share(words: Any, timing: Any, job: Any, parts: int) -> tuple[int, int]:
    """The job's status, and how long one thread would have taken over it."""
    rows = job[_STOP]
    chunk = _chunk_for(rows, parts, timing[thread_pool.TIMING_COST])
    chunks = (rows + chunk - 1) // chunk
    words[thread_pool.WORK_KERNEL], words[thread_pool.WORK_TABLE] = (
        timing[thread_pool.TIMING_KERNEL],
        job[kernel.JOB_TABLE],
    )
    words[thread_pool.WORK_ROWS], words[thread_pool.WORK_CHUNK], words[thread_pool.WORK_PARTS] = (
        rows,
        chunk,
        parts,
    )
    _get_float_modes(_float_modes(words))
    words[thread_pool.FINISHED] = 0
    words[thread_pool.ROUNDS] += 1
    for place in range(parts):
        # The next chunk and the limit share a word, so a late helper never mixes two rounds'.
        dealt = (chunks * (place + 1) // parts << 32) + chunks * place // parts
        store(_slot(words, place), thread_pool.CHUNKS, dealt)
    for place in range(1, parts):
        store(_slot(words, place), thread_pool.CALLED, words[thread_pool.ROUNDS])
        _rouse(words, _slot(words, place))

    began = _now(words)
    own_rows = _work(words, _slot(words, 0))
    worked = now = _now(words)
    while load(words, thread_pool.FINISHED) < rows:
        if now - worked > _PATIENCE:
            call(words[thread_pool.YIELD], words, 0)
        now = _now(words)
    taken = int((worked - began) / own_rows * rows) if own_rows else timing[thread_pool.TIMING_COST]
    return _gather_faults(words, job), taken


@_native
def _chunk_for(rows: int, parts: int, cost: int) -> int:
    """Whole cache lines of flags if there are rows enough, or else whole vectors."""
    each = 1
    # A power of two, so that the split seldom changes with the estimate.
    while each < _CHUNKS_A_THREAD and 2 * each * parts * _SHORTEST_CHUNK <= cost:
        each *= 2
    chunk = (rows - 1) // (parts * each) + 1
    unit = 64 if chunk >= 64 else 8 if chunk >= 8 else 1
    return (chunk + unit - 1) // unit * unit


@_native
def _work(words: Any, own: Any) -> int:
    """Take chunks until there are none. Returns how many rows that was."""
    done, parts = 0, load(words, thread_pool.WORK_PARTS)
    for turn in range(parts):
        slot = _slot(words, (own[thread_pool.PLACE] + turn) % parts)
        while _has_chunk(load(slot, thread_pool.CHUNKS)):
            claim = add(slot, thread_pool.CHUNKS, 1)
            if _has_chunk(claim):
                # The round cannot end before this chunk is counted, so its words hold still.
                if own[thread_pool.PLACE] and not done:
                    # The leader may flush subnormals to zero, and all rows must round alike.
                    _set_float_modes(_float_modes(words))
                done += _run_chunk(words, own, claim & 0xFFFFFFFF)
    if done:
        add(words, thread_pool.FINISHED, done)
    return done


@_native
def _has_chunk(chunks: int) -> bool:
    return chunks & 0xFFFFFFFF < chunks >> 32


@_native
def _run_chunk(words: Any, own: Any, index: int) -> int:
    own[kernel.JOB_TABLE], own[kernel.JOB_SPAN_COUNT] = words[thread_pool.WORK_TABLE], 1
    own[_START] = index * words[thread_pool.WORK_CHUNK]
    own[_STOP] = min(own[_START] + words[thread_pool.WORK_CHUNK], words[thread_pool.WORK_ROWS])
    failed = call(words[thread_pool.WORK_KERNEL], own, 0)
    if failed and (
        not own[thread_pool.FAULT] or own[kernel.JOB_FAULT_ROW] < own[thread_pool.FAULT_ROW]
    ):
        own[thread_pool.FAULT_ROW], own[thread_pool.FAULT] = (
            own[kernel.JOB_FAULT_ROW],
            own[kernel.JOB_FAULT],
        )
        store(words, thread_pool.ANY_FAULT, 1)
    return own[_STOP] - own[_START]


@_native
def _gather_faults(words: Any, job: Any) -> int:
    """Each chunk stops at its first fault. Report the lowest of those rows."""
    if not words[thread_pool.ANY_FAULT]:
        return 0
    words[thread_pool.ANY_FAULT], job[kernel.JOB_FAULT_ROW] = 0, _NO_ROW
    for place in range(words[thread_pool.SIZE]):
        slot = _slot(words, place)
        if slot[thread_pool.FAULT] and slot[thread_pool.FAULT_ROW] < job[kernel.JOB_FAULT_ROW]:
            job[kernel.JOB_FAULT_ROW] = slot[thread_pool.FAULT_ROW]
            job[kernel.JOB_FAULT] = slot[thread_pool.FAULT]
        slot[thread_pool.FAULT] = 0
    return kernel.FAULTED


@_native
def _serve(own: Any) -> int:
    words = at(own[thread_pool.POOL])
    if swap(own, thread_pool.TAKEN, 1):
        return 0
    answered = awake_until = 0
    while not load(words, thread_pool.STOPPING):
        called = load(own, thread_pool.CALLED)
        if called != answered:
            answered = called
            _work(words, own)
            awake_until = _now(words) + load(words, thread_pool.SPIN_TIME)
        elif _now(words) < awake_until:
            call(words[thread_pool.YIELD], words, 0)
        else:
            # A call that comes just now is missed, and the leader does that step's work.
            store(own, thread_pool.ASLEEP, 1)
            call(words[thread_pool.ACQUIRE], at(own[thread_pool.LOCK]), 1)
    store(own, thread_pool.TAKEN, 0)
    return 0


@_native
def _wake(words: Any) -> int:
    for place in range(words[thread_pool.SIZE]):
        _rouse(words, _slot(words, place))
    return 0


@_native
def _rouse(words: Any, slot: Any) -> None:
    if load(slot, thread_pool.ASLEEP) and swap(slot, thread_pool.ASLEEP, 0):
        call(words[thread_pool.RELEASE], at(slot[thread_pool.LOCK]), 0)


@_native
def _slot(words: Any, place: int) -> Any:
    return at(words[thread_pool.FIRST_SLOT] + 8 * thread_pool.SLOT_WORDS * place)


@_native
def _float_modes(words: Any) -> Any:
    return at(words[thread_pool.FLOAT_MODES])


@_native
def _now(words: Any) -> int:
    return clock(words[thread_pool.NOW])


def build_thread_pool() -> tuple[ir.Module, list[Any]]:
    """The entry points, each like a kernel's, and the libraries behind them."""
    context, signature = cpu_target.target_context, (types.CPointer(types.int64),)
    module, libraries = context.create_module("thread_pool"), []
    kind = ir.FunctionType(ir.IntType(32), [ir.IntType(64).as_pointer()])
    for name, body in (
        (thread_pool.LEAD, _lead),
        (thread_pool.SERVE, _serve),
        (thread_pool.WAKE, _wake),
    ):
        body.compile(signature)
        compiled = body.overloads[signature]
        entry = ir.Function(module, kind, name)
        builder = ir.IRBuilder(entry.append_basic_block())
        callee = context.declare_function(module, compiled.fndesc)
        _, status = context.call_conv.call_function(
            builder, callee, compiled.signature.return_type, signature, entry.args
        )
        builder.ret(builder.trunc(status, kind.return_type))
        libraries.append(compiled.library)
    return module, libraries
