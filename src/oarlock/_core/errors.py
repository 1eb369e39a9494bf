"""Error types. Each is also the built-in type that Paddle raises for the same mistake."""


class ShapeError(ValueError):
    """Shapes that an operation cannot work with."""


class DTypeError(TypeError, ValueError):
    """Element types that an operation cannot work with."""


class GraphFreedError(SystemError, RuntimeError):
    """A backward pass reached tensors that an earlier one had freed."""


class OutOfRangeError(IndexError, ValueError):
    """An index or a label that names no element."""
