"""`run_kernel(job, threads, frame)`, which shares a long step with XLA's own threads.

A pure call remembers nothing, so each one times its first few rows to see whether the rest are
worth sharing. Threads then take rows a chunk at a time. The caller takes them too, and waits only
for chunks that are under way, so a helper that never gets a core holds nobody up. Such a helper
may wake after the call has returned: the last to leave frees the record that they share.
"""

import time

from manyenv.adapters.jax import ffi, floats
from manyenv.sources.compiled import kernel

# As in `Team`: waking a thread takes tens of microseconds, so each needs this much to do.
_NANOSECONDS_A_THREAD = 150_000
_PROBED_SHARE, _CHUNKS_A_THREAD = 16, 8
_START, _STOP = kernel.JOB_SPANS, kernel.JOB_SPANS + 1
# The words of the shared record.
_NEXT, _FINISHED, _USERS, _TABLE, _ROWS, _CHUNK, _FAULT_ROW, _FAULT, _RECORD_WORDS = range(9)


def _places(base: str, **words: int) -> str:
    """A pointer of each name, to that word of `base`."""
    return "\n".join(f"%{k} = getelementptr i64, ptr %{base}, i64 {i}" for k, i in words.items())


_JOB = _places(
    "job",
    job_table=kernel.JOB_TABLE,
    job_spans=kernel.JOB_SPAN_COUNT,
    job_fault_row=kernel.JOB_FAULT_ROW,
    job_fault=kernel.JOB_FAULT,
    job_start=_START,
    job_stop=_STOP,
)
_RECORD = _places(
    "record",
    next=_NEXT,
    finished=_FINISHED,
    users=_USERS,
    table=_TABLE,
    row_count=_ROWS,
    chunk_size=_CHUNK,
    fault_row=_FAULT_ROW,
    fault=_FAULT,
)

_ALONE = """
@kernel = global ptr null
define i32 @run_kernel(ptr %job, i64 %threads, ptr %frame) {
  %kernel = load ptr, ptr @kernel
  %failed = call i32 %kernel(ptr %job)
  ret i32 %failed
}
"""

_SHARED = f"""
@kernel = global ptr null
@usual_floats = external global ptr
declare i32 @fesetenv(ptr)
declare i32 @fegetenv(ptr)
declare i32 @clock_gettime(i32, ptr)
declare i32 @sched_yield()
declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare i64 @llvm.smin.i64(i64, i64)

define internal i64 @now() {{
  %time = alloca i64, i64 2
  call i32 @clock_gettime(i32 {getattr(time, "CLOCK_MONOTONIC", 0)}, ptr %time)
  {_places("time", fraction=1)}
  %seconds = load i64, ptr %time
  %nanoseconds = load i64, ptr %fraction
  %whole = mul i64 %seconds, 1000000000
  %sum = add i64 %whole, %nanoseconds
  ret i64 %sum
}}

define internal i1 @run_rows(ptr %job, i64 %start, i64 %stop) {{
  {_JOB}
  store i64 %start, ptr %job_start
  store i64 %stop, ptr %job_stop
  %kernel = load ptr, ptr @kernel
  %status = call i32 %kernel(ptr %job)
  %failed = icmp ne i32 %status, 0
  ret i1 %failed
}}

define internal void @take_chunks(ptr %record) noinline {{
entry:
  %job = alloca i64, i64 {_STOP + 1}
  {_JOB}
  {_RECORD}
  %columns = load i64, ptr %table
  store i64 %columns, ptr %job_table
  store i64 1, ptr %job_spans
  %rows = load i64, ptr %row_count
  %chunk = load i64, ptr %chunk_size
  br label %claim
claim:
  %start = atomicrmw add ptr %next, i64 %chunk seq_cst
  %any = icmp slt i64 %start, %rows
  br i1 %any, label %work, label %done
work:
  %end = add i64 %start, %chunk
  %stop = call i64 @llvm.smin.i64(i64 %end, i64 %rows)
  %failed = call i1 @run_rows(ptr %job, i64 %start, i64 %stop)
  br i1 %failed, label %offer_fault, label %count
offer_fault:
  %cause = load i64, ptr %job_fault
  %exchange = cmpxchg ptr %fault, i64 0, i64 %cause seq_cst seq_cst
  %is_first = extractvalue {{i64, i1}} %exchange, 1
  br i1 %is_first, label %name_row, label %count
name_row:
  %culprit = load i64, ptr %job_fault_row
  store i64 %culprit, ptr %fault_row
  br label %count
count:
  %taken = sub i64 %stop, %start
  atomicrmw add ptr %finished, i64 %taken seq_cst
  br label %claim
done:
  ret void
}}

define internal void @leave(ptr %record) {{
entry:
  {_RECORD}
  %before = atomicrmw sub ptr %users, i64 1 seq_cst
  %is_last = icmp eq i64 %before, 1
  br i1 %is_last, label %last, label %done
last:
  call void @free(ptr %record)
  br label %done
done:
  ret void
}}

define internal void @help(ptr %record) {{
  %modes = alloca i64, i64 {floats.MODES_BYTES // 8}
  call i32 @fegetenv(ptr %modes)
  %usual = load ptr, ptr @usual_floats
  call i32 @fesetenv(ptr %usual)
  call void @take_chunks(ptr %record)
  call i32 @fesetenv(ptr %modes)
  call void @leave(ptr %record)
  ret void
}}

; XLA may have no threads to lend, and then the caller does all the work.
define internal void @invite(ptr %frame, ptr %record) {{
entry:
  %request = alloca i64, i64 5
  {_places("request", extension=1, subject=2, task=3, data=4)}
  {_places("frame", frame_api=ffi.FRAME_API, frame_context=ffi.FRAME_CONTEXT)}
  %api = load ptr, ptr %frame_api
  %context = load ptr, ptr %frame_context
  {_places("api", api_schedule=ffi.API_SCHEDULE, api_destroy=ffi.API_DESTROY_ERROR)}
  store i64 40, ptr %request
  store ptr null, ptr %extension
  store ptr %context, ptr %subject
  store ptr @help, ptr %task
  store ptr %record, ptr %data
  %schedule = load ptr, ptr %api_schedule
  %error = call ptr %schedule(ptr %request)
  %accepted = icmp eq ptr %error, null
  br i1 %accepted, label %done, label %refused
refused:
  store i64 24, ptr %request
  store ptr %error, ptr %subject
  %destroy = load ptr, ptr %api_destroy
  call void %destroy(ptr %request)
  call void @leave(ptr %record)
  br label %done
done:
  ret void
}}

define internal i1 @share(ptr %job, ptr %record, i64 %start, i64 %rows, i64 %team, ptr %frame) {{
entry:
  {_JOB}
  {_RECORD}
  %columns = load i64, ptr %job_table
  %chunks = mul i64 %team, {_CHUNKS_A_THREAD}
  %floor = sdiv i64 %rows, %chunks
  %chunk = add i64 %floor, 1
  store i64 %start, ptr %next
  store i64 %start, ptr %finished
  store i64 %team, ptr %users
  store i64 %columns, ptr %table
  store i64 %rows, ptr %row_count
  store i64 %chunk, ptr %chunk_size
  br label %invite
invite:
  %present = phi i64 [1, %entry], [%more, %invite]
  call void @invite(ptr %frame, ptr %record)
  %more = add i64 %present, 1
  %short = icmp slt i64 %more, %team
  br i1 %short, label %invite, label %work
work:
  call void @take_chunks(ptr %record)
  br label %look
look:
  %count = load atomic i64, ptr %finished seq_cst, align 8
  %all = icmp eq i64 %count, %rows
  br i1 %all, label %done, label %wait
wait:
  call i32 @sched_yield()
  br label %look
done:
  %cause = load i64, ptr %fault
  %culprit = load i64, ptr %fault_row
  store i64 %cause, ptr %job_fault
  store i64 %culprit, ptr %job_fault_row
  call void @leave(ptr %record)
  %failed = icmp ne i64 %cause, 0
  ret i1 %failed
}}

define i32 @run_kernel(ptr %job, i64 %threads, ptr %frame) {{
entry:
  {_JOB}
  %rows = load i64, ptr %job_stop
  %has_threads = icmp sgt i64 %threads, 1
  %has_frame = icmp ne ptr %frame, null
  %may_share = and i1 %has_threads, %has_frame
  br i1 %may_share, label %probe, label %alone
probe:
  %padded = add i64 %rows, {_PROBED_SHARE - 1}
  %probed = sdiv i64 %padded, {_PROBED_SHARE}
  %began = call i64 @now()
  %probe_failed = call i1 @run_rows(ptr %job, i64 0, i64 %probed)
  br i1 %probe_failed, label %done, label %estimate
estimate:
  %ended = call i64 @now()
  %elapsed = sub i64 %ended, %began
  %left = sub i64 %rows, %probed
  %scaled = mul i64 %elapsed, %left
  %expected = sdiv i64 %scaled, %probed
  %useful = sdiv i64 %expected, {_NANOSECONDS_A_THREAD}
  %team = call i64 @llvm.smin.i64(i64 %useful, i64 %threads)
  %pays = icmp sgt i64 %team, 1
  br i1 %pays, label %allocate, label %alone
allocate:
  %record = call ptr @calloc(i64 {_RECORD_WORDS}, i64 8)
  %no_memory = icmp eq ptr %record, null
  br i1 %no_memory, label %alone, label %together
together:
  %faulted = call i1 @share(ptr %job, ptr %record, i64 %probed, i64 %rows, i64 %team, ptr %frame)
  br label %done
alone:
  %start = phi i64 [0, %entry], [%probed, %estimate], [%probed, %allocate]
  %rest_failed = call i1 @run_rows(ptr %job, i64 %start, i64 %rows)
  br label %done
done:
  %failed = phi i1 [true, %probe], [%faulted, %together], [%rest_failed, %alone]
  %status = zext i1 %failed to i32
  ret i32 %status
}}
"""

SOURCE = _SHARED if hasattr(time, "clock_gettime") else _ALONE
