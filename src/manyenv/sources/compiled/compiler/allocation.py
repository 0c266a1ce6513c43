"""Replaces the parts of Numba's runtime that temporary arrays use.

An array never leaves the call that made it, so its count of references needs no atomic steps.
And with plain `malloc` and `free` in view, LLVM removes many small arrays altogether.
"""

# Numba's record of an allocation is six words: references, destructor, its argument, data, size
# and allocator. Ours carry the data straight after, and a destructor of 1 to tell them apart.
SOURCE = """
declare noalias ptr @malloc(i64)
declare void @free(ptr)
declare void @NRT_MemInfo_call_dtor(ptr)

define ptr @NRT_MemInfo_alloc_aligned(i64 %size, i32 %alignment) alwaysinline {
  %total = add i64 %size, 48
  %record = call ptr @malloc(i64 %total)
  %failed = icmp eq ptr %record, null
  br i1 %failed, label %done, label %fill
fill:
  %destructor = getelementptr i64, ptr %record, i64 1
  %data_field = getelementptr i64, ptr %record, i64 3
  %size_field = getelementptr i64, ptr %record, i64 4
  %data = getelementptr i64, ptr %record, i64 6
  store i64 1, ptr %record
  store i64 1, ptr %destructor
  store ptr %data, ptr %data_field
  store i64 %size, ptr %size_field
  br label %done
done:
  ret ptr %record
}

define void @NRT_incref(ptr %record) alwaysinline {
  %unowned = icmp eq ptr %record, null
  br i1 %unowned, label %done, label %count
count:
  %before = load i64, ptr %record
  %after = add i64 %before, 1
  store i64 %after, ptr %record
  br label %done
done:
  ret void
}

define void @NRT_decref(ptr %record) alwaysinline {
  %unowned = icmp eq ptr %record, null
  br i1 %unowned, label %done, label %count
count:
  %before = load i64, ptr %record
  %after = sub i64 %before, 1
  store i64 %after, ptr %record
  %unused = icmp eq i64 %after, 0
  br i1 %unused, label %destroy, label %done
destroy:
  %destructor_field = getelementptr i64, ptr %record, i64 1
  %destructor = load i64, ptr %destructor_field
  %is_ours = icmp eq i64 %destructor, 1
  br i1 %is_ours, label %ours, label %numbas
ours:
  call void @free(ptr %record)
  br label %done
numbas:
  call void @NRT_MemInfo_call_dtor(ptr %record)
  br label %done
done:
  ret void
}
"""
