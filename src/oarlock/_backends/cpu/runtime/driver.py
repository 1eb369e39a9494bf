"""The native code that runs a table of kernels, and shares each one's work among threads.

A *program* is int64 words: `PROGRAM_HEADER`, then steps. A *step* is `STEP_HEADER`, then whatever
its kernel reads. A kernel is `i32 (step, slots, first unit, end unit, thread)`, where `slots` holds
null and then the address of each array passed; it returns nonzero to stop the program.

A step's units are cut into tasks, for as many threads as there are tasks; the others are left
alone. Each thread owns a run of tasks, so that it meets the same data from one step to the next,
and takes over its neighbours' once it is done. The caller takes over anyone's, and waits only for
tasks that were begun, so a worker that sleeps, or lost its core or its process, delays nothing.
"""

from __future__ import annotations

import enum
import sys

from ...._core.dtypes import int64
from ..codegen.ir import I32, I64, PTR, Builder, Module, Value
from ..codegen.memory import Pointer, as_address, as_word

PROGRAM_HEADER = enum.IntEnum(
    "PROGRAM_HEADER", "POOL STEPS SIZE", start=0
)  # No pool: keep the GIL.
STEP_HEADER = enum.IntEnum("STEP_HEADER", "KERNEL LENGTH UNITS TASKS SIZE", start=0)

# The words of a pool. Those that different threads write lie on different cache lines.
THREADS, _BUSY, _GIVEN, _DONE, _FAILED, POOL_WORDS = 0, 16, 17, 32, 48, 64
# Then one record per thread. One line has all that it needs to begin. Tasks are `end << 32 | next`.
_TASKS, _TURN, _STEP, _SLOTS, _SHARERS, _CALLER_CORE = range(6)
_ASLEEP, LOCK, POOL, NUMBER, THREAD_WORDS = 16, 17, 18, 19, 32

_SPINS = 20_000  # About half a millisecond: longer than Python takes between two operations.
_NEIGHBOURS = 4  # If each worker looked at all the others, 64 would spend their time on that.
_KNOWS_CORES = sys.platform == "linux"
_CORE_SET_WORDS = 16


def words_at(address: Value) -> Pointer:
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
    """Do what is left of the tasks in one record."""
    with module.function("work", None, pool=PTR, record=PTR, thread=I64) as b:
        pool, record, thread = words_at(b.arguments[0]), words_at(b.arguments[1]), b.arguments[2]
        done = b.variable(0)
        with b.loop() as proceed:
            glimpse = _read(record + _TASKS)
            proceed(glimpse & 0xFFFFFFFF < glimpse >> 32)
            claim = _exchange("add", record + _TASKS, 1)
            task = claim & 0xFFFFFFFF
            proceed(task < claim >> 32)
            # Only now is the step known: it cannot change while one of its tasks is open.
            step, slots = words_at(record[_STEP]), as_address(record[_SLOTS])
            units, count = step[STEP_HEADER.UNITS], step[STEP_HEADER.TASKS]
            bounds = task * units // count, (task + 1) * units // count
            kernel = as_address(step[STEP_HEADER.KERNEL])
            with b.when(b.call(I32, kernel, step.address, slots, *bounds, thread).differs(0)):
                _publish(pool + _FAILED, 1)
            done.value += 1
        with b.when(done.value > 0):
            _exchange("add", pool + _DONE, done.value)


def _core(b: Builder) -> Value:
    return b.call(I32, "sched_getcpu").to("i64")


def _leave_core(b: Builder, core: Value) -> None:
    """Move this thread off `core` if it is there, without pinning it anywhere.

    Linux may wake a worker on its caller's core and leave it there for seconds, at half the speed.
    """
    with b.when(_core(b).equals(core) & (core >= 0) & (core < _CORE_SET_WORDS * 64)):
        cores = words_at(b.stack(I64, _CORE_SET_WORDS))
        arguments = b.constant(0, I32), b.constant(_CORE_SET_WORDS * 8), cores.address
        with b.when(b.call(I32, "sched_getaffinity", *arguments).equals(0)):
            allowed = cores[core >> 6]
            for word in (allowed & ~(b.constant(1) << (core & 63)), allowed):
                cores[core >> 6] = word
                b.call(I32, "sched_setaffinity", *arguments)


def _emit_worker(module: Module) -> None:
    with module.function("worker", None, record=PTR) as b:
        record = words_at(b.arguments[0])
        pool, thread = words_at(record[POOL]), record[NUMBER]
        with b.loop():
            turn, sharers = _read(record + _TURN), _read(record + _SHARERS)
            if _KNOWS_CORES:
                _leave_core(b, _read(record + _CALLER_CORE))
            for distance in b.range(0, sharers.at_most(_NEIGHBOURS + 1)):
                other = _record(pool, (thread + distance) % sharers)
                b.call(None, "work", pool.address, other.address, thread)
            spins = b.variable(0)
            with b.loop() as proceed:
                proceed(_read(record + _TURN).equals(turn))
                _pause(b)
                spins.value += 1
                with b.when(spins.value > _SPINS):
                    _exchange("xchg", record + _ASLEEP, 1)
                    # Whoever clears the flag decides: if the caller did, it releases the lock.
                    sleeps = b.variable(_read(record + _TURN).equals(turn))
                    with b.when(~sleeps.value):
                        sleeps.value = _exchange("xchg", record + _ASLEEP, 0).equals(0)
                    with b.when(sleeps.value):
                        lock = as_address(record[LOCK])
                        b.call(I32, "PyThread_acquire_lock", lock, b.constant(1, I32))
                    spins.value = 0


def _emit_share(module: Module) -> None:
    with module.function("share", I64, pool=PTR, step=PTR, slots=PTR) as b:
        pool, step, zero = words_at(b.arguments[0]), words_at(b.arguments[1]), b.constant(0)
        tasks, core = step[STEP_HEADER.TASKS], _core(b) if _KNOWS_CORES else -1
        pool[_GIVEN] = given = pool[_GIVEN] + tasks  # Like `_DONE`, it counts on through all steps.
        sharers = pool[THREADS].at_most(tasks)
        for thread in b.range(0, sharers):
            record = _record(pool, thread)
            first, end = (((thread + i) * tasks + sharers - 1) // sharers for i in (0, 1))
            record[_STEP], record[_SLOTS] = as_word(step.address), as_word(b.arguments[2])
            news = {_SHARERS: sharers, _CALLER_CORE: core, _TASKS: end << 32 | first, _TURN: given}
            for word, value in news.items():
                _publish(record + word, value)
        b.instruction("fence seq_cst")
        for thread in b.range(1, sharers):
            record = _record(pool, thread)
            with (
                b.when(_read(record + _ASLEEP).differs(0)),
                b.when(_exchange("xchg", record + _ASLEEP, 0).differs(0)),
            ):
                b.call(None, "PyThread_release_lock", as_address(record[LOCK]))
        owner, spins = b.variable(0), b.variable(0)
        with b.loop() as proceed:
            with b.when(owner.value < sharers):
                b.call(None, "work", pool.address, _record(pool, owner.value).address, zero)
            proceed(_read(pool + _DONE) < given)
            owner.value += 1
            with b.when(owner.value >= sharers):
                _pause(b)
                spins.value += 1
            with b.when(spins.value > _SPINS // 10):  # The worker may be waiting for this core.
                b.call(I32, "yield_core")
        with b.when((failed := pool[_FAILED]).differs(0)):
            pool[_FAILED] = 0
        b.finish(failed)


def _emit_run(module: Module) -> None:
    """It is called with the GIL, and returns 0, or how many steps had begun when one failed."""
    with module.function("run", I64, program=PTR, slots=PTR) as b:
        program, slots = map(words_at, b.arguments)
        pool = words_at(program[PROGRAM_HEADER.POOL])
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
        b.finish(failed.value)


def emit(module: Module) -> None:
    """The functions `run(program, slots)` and `worker(record)`."""
    for each in (_emit_work, _emit_worker, _emit_share, _emit_run):
        each(module)
