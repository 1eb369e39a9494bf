"""The native code that runs a table of kernels, and shares each one's work among threads.

A *program* is int64 words: `PROGRAM_HEADER`, then steps. A *step* is `STEP_HEADER`, then whatever
its kernel reads. A kernel is `i32 (step, slots, first unit, end unit, thread)`, where `slots` holds
null and then the address of each array passed; it returns nonzero to stop the program.

A step's units are cut into tasks. Each thread owns a run of them, so that it meets the same data
from one step to the next, and takes over others' once it is done. The caller waits only for tasks
that were begun, so a worker that sleeps, or lost its core or its process, delays nothing.
"""

from __future__ import annotations

import ctypes
import enum
import functools
import sys
from typing import NamedTuple

from ...._core.dtypes import int64
from ..codegen.ir import I32, I64, PTR, Builder, Module, Value
from ..codegen.memory import Pointer, as_address, as_word
from ..codegen.targets import Target

PROGRAM_HEADER = enum.IntEnum(
    "PROGRAM_HEADER", "POOL STEPS SIZE", start=0
)  # No pool: keep the GIL.
STEP_HEADER = enum.IntEnum("STEP_HEADER", "KERNEL LENGTH UNITS TASKS SIZE", start=0)

# The words of a pool. Those that different threads write lie on different cache lines.
THREADS, _BUSY, _DONE, _FAILED, POOL_WORDS = 0, 16, 48, 49, 64
_EPOCH, _STEP, _SLOTS, _CALLER_CORE = range(32, 36)
# Then one record per thread. Its tasks are `end << 32 | next`.
_TASKS, _ASLEEP, LOCK, POOL, NUMBER, THREAD_WORDS = 0, 16, 17, 18, 19, 32

_SPINS = 20_000  # About half a millisecond: longer than Python takes between two operations.
_KNOWS_CORES = sys.platform == "linux"
_CORE_SET_WORDS = 16
_PYTHON_FUNCTIONS = (
    "PyEval_SaveThread",
    "PyEval_RestoreThread",
    "PyLong_FromLongLong",
    "PyThread_acquire_lock",
    "PyThread_release_lock",
)


def _words(address: Value) -> Pointer:
    return Pointer(address if address.type == PTR else as_address(address), int64)


def _read(word: Pointer) -> Value:
    return word.builder.emit(I64, f"load atomic i64, {word.address} seq_cst, align 8")


def _publish(word: Pointer, value: Value | int) -> None:
    stored = word.builder.coerce(value, I64)
    word.builder.instruction(f"store atomic {stored}, {word.address} release, align 8")


def _exchange(operation: str, word: Pointer, value: Value | int) -> Value:
    operand = word.builder.coerce(value, I64)
    return word.builder.emit(I64, f"atomicrmw {operation} {word.address}, {operand} seq_cst")


def _record(pool: Pointer, thread: Value) -> Pointer:
    return pool + (thread * THREAD_WORDS + POOL_WORDS)


def _pause(b: Builder) -> None:
    b.call(None, b.target.pause[0], *(b.constant(each, I32) for each in b.target.pause[1:]))


def _emit_work(module: Module) -> None:
    with module.function("work", None, pool=PTR, thread=I64) as b:
        pool, thread = _words(b.arguments[0]), b.arguments[1]
        threads = pool[THREADS]
        for distance in b.range(0, threads):
            tasks = _record(pool, (thread + distance) % threads) + _TASKS
            with b.loop() as proceed:
                glimpse = _read(tasks)
                proceed(glimpse & 0xFFFFFFFF < glimpse >> 32)
                claim = _exchange("add", tasks, 1)
                task = claim & 0xFFFFFFFF
                proceed(task < claim >> 32)
                # Only now is the step known: it cannot change while one of its tasks is open.
                step, slots = _words(pool[_STEP]), as_address(pool[_SLOTS])
                units, count = step[STEP_HEADER.UNITS], step[STEP_HEADER.TASKS]
                bounds = task * units // count, (task + 1) * units // count
                kernel = as_address(step[STEP_HEADER.KERNEL])
                with b.when(b.call(I32, kernel, step.address, slots, *bounds, thread).differs(0)):
                    _publish(pool + _FAILED, 1)
                _exchange("add", pool + _DONE, 1)


def _core(b: Builder) -> Value:
    return b.call(I32, "sched_getcpu").to("i64")


def _leave_core(b: Builder, core: Value) -> None:
    """Move this thread off `core` if it is there, without pinning it anywhere.

    Linux may wake a worker on its caller's core and leave it there for seconds, at half the speed.
    """
    with b.when(_core(b).equals(core) & (core >= 0) & (core < _CORE_SET_WORDS * 64)):
        cores = _words(b.stack(I64, _CORE_SET_WORDS))
        arguments = b.constant(0, I32), b.constant(_CORE_SET_WORDS * 8), cores.address
        with b.when(b.call(I32, "sched_getaffinity", *arguments).equals(0)):
            allowed = cores[core >> 6]
            for word in (allowed & ~(b.constant(1) << (core & 63)), allowed):
                cores[core >> 6] = word
                b.call(I32, "sched_setaffinity", *arguments)


def _emit_worker(module: Module) -> None:
    with module.function("worker", None, record=PTR) as b:
        record = _words(b.arguments[0])
        pool = _words(record[POOL])
        with b.loop():
            epoch = _read(pool + _EPOCH)
            if _KNOWS_CORES:
                _leave_core(b, _read(pool + _CALLER_CORE))
            b.call(None, "work", pool.address, record[NUMBER])
            spins = b.variable(0)
            with b.loop() as proceed:
                proceed(_read(pool + _EPOCH).equals(epoch))
                _pause(b)
                spins.value += 1
                with b.when(spins.value > _SPINS):
                    _exchange("xchg", record + _ASLEEP, 1)
                    # Whoever clears the flag decides: if the caller did, it releases the lock.
                    sleeps = b.variable(_read(pool + _EPOCH).equals(epoch))
                    with b.when(~sleeps.value):
                        sleeps.value = _exchange("xchg", record + _ASLEEP, 0).equals(0)
                    with b.when(sleeps.value):
                        lock = as_address(record[LOCK])
                        b.call(I32, "PyThread_acquire_lock", lock, b.constant(1, I32))
                    spins.value = 0


def _emit_share(module: Module) -> None:
    with module.function("share", I64, pool=PTR, step=PTR, slots=PTR) as b:
        pool, step = _words(b.arguments[0]), _words(b.arguments[1])
        threads, tasks = pool[THREADS], step[STEP_HEADER.TASKS]
        pool[_STEP], pool[_SLOTS] = as_word(step.address), as_word(b.arguments[2])
        pool[_DONE] = pool[_FAILED] = 0
        if _KNOWS_CORES:
            _publish(pool + _CALLER_CORE, _core(b))
        for thread in b.range(0, threads):
            first, end = (((thread + i) * tasks + threads - 1) // threads for i in (0, 1))
            _publish(_record(pool, thread) + _TASKS, end << 32 | first)
        _exchange("add", pool + _EPOCH, 1)
        for thread in b.range(1, threads):
            record = _record(pool, thread)
            with (
                b.when(_read(record + _ASLEEP).differs(0)),
                b.when(_exchange("xchg", record + _ASLEEP, 0).differs(0)),
            ):
                b.call(None, "PyThread_release_lock", as_address(record[LOCK]))
        b.call(None, "work", pool.address, b.constant(0))
        spins = b.variable(0)
        with b.loop() as proceed:
            proceed(_read(pool + _DONE) < tasks)
            _pause(b)
            spins.value += 1
            with b.when(spins.value > _SPINS // 10):  # The worker may be waiting for this core.
                b.call(I32, "yield_core")
        b.finish(pool[_FAILED])


def _emit_launch(module: Module) -> None:
    """A CPython fast-call function. Its `self` is the program, and the arguments are arrays.

    It returns 0, or how many steps had begun when one failed.
    """

    def contents(array: Value) -> Value:
        return _words(array)[object.__basicsize__ // 8]  # The first field of NumPy's C struct.

    with module.function("launch", PTR, table=PTR, arrays=PTR, count=I64) as b:
        program, arrays, count = _words(contents(b.arguments[0])), *b.arguments[1:]
        slots = _words(b.emit(PTR, f"alloca i64, {count + 1}", "slots"))
        slots[0] = 0
        for index in b.range(0, count):
            slots[index + 1] = contents(_words(arrays)[index])
        pool = _words(program[PROGRAM_HEADER.POOL])
        is_long = program[PROGRAM_HEADER.POOL].differs(0)
        interpreter, has_pool, failed = b.variable(0), b.variable(0), b.variable(0)
        with b.when(is_long):
            interpreter.value = as_word(b.call(PTR, "PyEval_SaveThread"))
            # If another Python thread has the pool, this one does the same units alone.
            has_pool.value = (pool[THREADS] > 1).to("i64") & ~_exchange("xchg", pool + _BUSY, 1)
        position = b.variable(PROGRAM_HEADER.SIZE)
        for index in b.range(0, program[PROGRAM_HEADER.STEPS], hint="steps"):
            step = program + position.value
            shared = has_pool.value.differs(0) & (step[STEP_HEADER.TASKS] > 1)
            with b.when(failed.value.equals(0)):
                with b.when(shared):
                    failed.value = b.call(I64, "share", pool.address, step.address, slots.address)
                with b.when(~shared):
                    kernel, zero = as_address(step[STEP_HEADER.KERNEL]), b.constant(0)
                    arguments = step.address, slots.address, zero, step[STEP_HEADER.UNITS], zero
                    failed.value = b.call(I32, kernel, *arguments).to("i64")
                failed.value *= index + 1
            position.value += step[STEP_HEADER.LENGTH]
        with b.when(has_pool.value.differs(0)):
            _publish(pool + _BUSY, 0)
        with b.when(is_long):
            b.call(None, "PyEval_RestoreThread", as_address(interpreter.value))
        b.finish(b.call(PTR, "PyLong_FromLongLong", failed.value))


def source(target: Target) -> str:
    module = Module(target)
    for emit in (_emit_work, _emit_worker, _emit_share, _emit_launch):
        emit(module)
    return str(module)


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class Driver(NamedTuple):
    launch: _MethodDefinition
    worker: int


@functools.cache
def load(target: Target) -> Driver:
    from ..codegen import llvm

    functions = {name: getattr(ctypes.pythonapi, name) for name in _PYTHON_FUNCTIONS}
    windows = getattr(ctypes, "windll", None)
    functions["yield_core"] = (
        windows.kernel32.SwitchToThread if windows else ctypes.CDLL(None).sched_yield
    )
    imports = {name: ctypes.cast(f, ctypes.c_void_p).value or 0 for name, f in functions.items()}
    launch, worker = llvm.load([(source(target), ["launch", "worker"])], target, 1, imports)
    fast_call = 0x80
    return Driver(llvm.immortal(_MethodDefinition(b"launch", launch, fast_call, None)), worker)
