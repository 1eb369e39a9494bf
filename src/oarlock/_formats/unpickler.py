"""Reading a pickle as data: nothing that the file names is ever imported or called.

Restricting `pickle.Unpickler.find_class` is not enough. A few bytes can still set attributes on
whatever it returns, claim gigabytes, or hash a tuple until the stack overflows. So the opcodes are
interpreted here, and the work done is kept in proportion to the bytes read.
"""

from __future__ import annotations

import collections
import pickle
from collections.abc import Callable, Iterable
from typing import IO, Any

import numpy as np

from .source import Source
from .stand_ins import PADDLE, Blank, Forbidden, Global

_WORK_PER_BYTE = 16
_FREE_WORK = 2**16
_KEY_DEPTH = 50
# CPython frees these recursively, so a long enough chain of them overflows its stack.
_RECURSIVE, _RECURSIVE_LIMIT = ("collections.deque", "collections.defaultdict"), 20_000

_CONSTANTS: dict[str, Callable[[], Any]] = {
    "NONE": lambda: None,
    "NEWTRUE": lambda: True,
    "NEWFALSE": lambda: False,
    "EMPTY_DICT": dict,
    "EMPTY_LIST": list,
    "EMPTY_SET": set,
    "EMPTY_TUPLE": tuple,
}
_LITERALS = frozenset(
    {
        *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"),
        *("STRING", "BINSTRING", "SHORT_BINSTRING", "BINBYTES", "BINBYTES8", "SHORT_BINBYTES"),
        *("UNICODE", "BINUNICODE", "BINUNICODE8", "SHORT_BINUNICODE", "BYTEARRAY8"),
    }
)
_HASHING = ("builtins.set", "builtins.frozenset", "collections.OrderedDict")


class _Machine:
    def __init__(self, source: Source, modules: set[str]) -> None:
        self._source, self._modules = source, modules
        self._stack: list[Any] = []
        self._marked: list[list[Any]] = []
        self._memo: dict[int, Any] = {}
        self._work = self._recursive = 0

    def run(self) -> Any:
        import pickletools  # Slow to import.

        for opcode, argument, _ in pickletools.genops(self._source):  # type: ignore[arg-type]
            if opcode.name in _LITERALS:
                self._stack.append(argument)
            elif opcode.name in _CONSTANTS:
                self._stack.append(_CONSTANTS[opcode.name]())
            else:
                self._step(opcode.name, argument)
        return self._stack.pop()

    def _step(self, opcode: str, argument: Any) -> None:
        result: Any
        match opcode:
            case "GET" | "BINGET" | "LONG_BINGET":
                result = self._memo[argument]
                result = getattr(result, "value", result) if isinstance(result, Blank) else result
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                result = tuple(self._pop(int(opcode[-1])))
            case "TUPLE":
                result = tuple(self._pop_marked())
            case "LIST":
                result = self._pop_marked()
            case "DICT":
                result = dict(self._pairs(self._pop_marked()))
            case "FROZENSET":
                result = frozenset(self._keys(self._pop_marked()))
            case "GLOBAL":
                result = self._global(*argument.split(" "))
            case "STACK_GLOBAL":
                result = self._global(*self._charged(self._pop(2)))
            case "REDUCE" | "NEWOBJ":
                result = self._call(*self._pop(2))
            case "BUILD":
                result = self._build(*self._pop(2))
            case _:
                return self._change(opcode, argument)
        return self._stack.append(result)

    def _change(self, opcode: str, argument: Any) -> None:
        """The opcodes that make no new value."""
        match opcode:
            case "MEMOIZE":
                self._memo[len(self._memo)] = self._stack[-1]
            case "PUT" | "BINPUT" | "LONG_BINPUT":
                self._memo[argument] = self._stack[-1]
            case "MARK":
                self._marked.append(self._stack)
                self._stack = []
            case "APPEND" | "APPENDS":
                items = self._pop(1) if opcode == "APPEND" else self._pop_marked()
                self._top(list, collections.deque).extend(items)
            case "SETITEM" | "SETITEMS":
                items = self._pop(2) if opcode == "SETITEM" else self._pop_marked()
                target = self._top(dict)
                for key, value in self._pairs(items):
                    target[key] = value
            case "ADDITEMS":
                items = self._keys(self._pop_marked())
                self._top(set).update(items)
            case "POP" if self._stack:
                self._stack.pop()
            case "POP" | "POP_MARK":
                self._pop_marked()
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _:
                raise Forbidden(f"the pickle instruction {opcode}")

    def _global(self, module: Any, name: Any) -> Global:
        found = Global(module, name)
        self._modules.add(module)
        return found

    def _pop(self, count: int) -> list[Any]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _pop_marked(self) -> list[Any]:
        items, self._stack = self._stack, self._marked.pop()
        return items

    def _top(self, *kinds: type) -> Any:
        if not isinstance(self._stack[-1], kinds):
            raise TypeError(f"items are added to a {type(self._stack[-1]).__name__}")
        return self._stack[-1]

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > _FREE_WORK + _WORK_PER_BYTE * self._source.position:
            raise ValueError("it describes far more data than it holds")

    def _charged(self, values: Any) -> Any:
        """`values`, each of which is about to be copied or scanned."""
        for value in values:
            sized = isinstance(value, (str, bytes, bytearray, list, tuple, dict, set))
            self._spend(1 + len(value) if sized else 1)
        return values

    def _keys(self, keys: Any, depth: int = 0) -> Any:
        """`keys`, which are about to be hashed. That takes a call for each level of each tuple."""
        if depth > _KEY_DEPTH:
            raise ValueError("a key is nested too deeply")
        self._spend(len(keys))
        for key in keys:
            if isinstance(key, (tuple, frozenset)):
                self._keys(key, depth + 1)
            elif isinstance(key, int):
                self._spend(key.bit_length() // 64)
        return keys

    def _pairs(self, items: list[Any]) -> Iterable[tuple[Any, Any]]:
        return zip(self._keys(items[::2]), items[1::2], strict=True)

    def _call(self, function: Any, arguments: Any) -> Any:
        if not isinstance(function, Global) or type(arguments) is not tuple:
            raise TypeError(f"a {type(function).__name__} is called")
        self._recursive += function.name in _RECURSIVE
        if self._recursive > _RECURSIVE_LIMIT:
            raise Forbidden(f"over {_RECURSIVE_LIMIT:,} deques and defaultdicts")
        for items in arguments if function.name in _HASHING else ():
            if isinstance(items, list):  # Python 2 gave an OrderedDict a list of pairs.
                self._keys([item[0] if isinstance(item, list) else item for item in items])
        return function.call(*self._charged(arguments))

    def _build(self, target: Any, state: Any) -> Any:
        self._charged(state if isinstance(state, tuple) else [state])
        if isinstance(target, Blank):
            target.__setstate__(state)
            return target.value
        if not (is_namespace(target) or type(target) is collections.OrderedDict):
            raise TypeError(f"a {type(target).__name__} is given attributes")
        if not isinstance(state, dict) or not all(type(key) is str for key in state):
            raise TypeError("attributes must be a dict of names")
        if isinstance(target, dict) and any(hasattr(target, key) for key in state):
            raise ValueError("an attribute hides a method")
        vars(target).update(state)
        return target


def is_namespace(obj: Any) -> bool:
    name = f"{type(obj).__module__}.{type(obj).__name__}"
    return name in ("argparse.Namespace", "types.SimpleNamespace")


def read(source: Source, modules: set[str] | None = None) -> Any:
    """The next object. Its arrays are read-only views, which may be unaligned.

    `modules` gains those that the file names, as it spells them.
    """
    return _Machine(source, set() if modules is None else modules).run()


class _Trusting(pickle.Unpickler):
    modules: set[str]

    def find_class(self, module: str, name: str) -> Any:
        self.modules.add(module)
        if (module, name) == ("pkgutil", "resolve_name"):  # It would import `paddle`.
            return Global(module, name).call
        if np.__version__.startswith("1."):  # The file may come from NumPy 2.
            module = module.replace("numpy._core", "numpy.core", 1)
        return PADDLE.get(f"{module}.{name}") or super().find_class(module, name)


def read_trusted(source: Source, modules: set[str]) -> Any:
    """The next object, whatever code that runs. Paddle's own objects are left as `Blank`s."""
    file: IO[bytes] = source  # type: ignore[assignment]
    reader = _Trusting(file, encoding="latin1")
    reader.modules = modules
    return reader.load()
