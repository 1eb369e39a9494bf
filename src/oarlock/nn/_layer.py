"""Layer, the base class of every model and of its parts."""

from __future__ import annotations

import functools
import re
import warnings
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from typing_extensions import Self

from .._autograd.backward import clear_gradient
from .._core import dtypes
from .._core.devices import manager
from .._core.dtypes import DType, DTypeLike
from .._core.errors import DTypeError
from .._core.frames import keep_source
from .._core.state import state
from .._core.tensor import Tensor
from .._core.views import detach
from .._ops.arguments import aliases
from .._ops.hints import DeviceLike, ShapeLike
from .._ops.operators import composite
from .._ops.places import as_device
from .._primitives.movement import filled
from ..utils import unique_name
from . import _state
from ._blame import blame
from ._members import HookHandle
from ._parameter import AttrLike, Parameter, new_parameter
from ._tree import Tree
from .initializer import Initializer

__all__ = ["Layer", "Module"]


class _Hook(NamedTuple):
    function: Callable[..., Any]
    with_kwargs: bool
    always_call: bool = False


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


class _Helper:
    """Layers that were modelled on Paddle's own ask `self._helper` for the default dtype."""

    @staticmethod
    def get_default_dtype() -> str:
        return dtypes.default_float()._label


@functools.cache
def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", name).lower()


class Layer(Tree):
    """A computation with parameters. Subclasses create them in `__init__` and define `forward`."""

    training: bool
    _revision = 0  # Moves when a parameter, a buffer or a sublayer is replaced, or a setting.
    _helper = _Helper()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        keep_source(cls.__module__)

    def __init__(self, name_scope: str | None = None, dtype: DTypeLike = "float32") -> None:
        super().__init__()
        scope = _snake_case(type(self).__name__) if name_scope is None else name_scope
        vars(self).update(
            training=True,
            _full_name=unique_name.generate(scope),
            _dtype=dtype,
            _forward_pre_hooks=OrderedDict(),
            _forward_post_hooks=OrderedDict(),
            _state_dict_hooks=OrderedDict(),
        )

    def full_name(self) -> str:
        """A name that no other layer has, such as `linear_0`."""
        return self._full_name

    def create_parameter(
        self,
        shape: ShapeLike,
        attr: AttrLike = None,
        dtype: DTypeLike | None = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
        device: DeviceLike | None = None,
    ) -> Parameter | Any:
        """A new Parameter, or None if `attr` is False. Assign it to an attribute to register it."""
        with manager().choosing(as_device("create_parameter", device)):
            return new_parameter(self._full_name, shape, dtype, attr, is_bias, default_initializer)

    def create_tensor(
        self,
        name: str | None = None,
        persistable: bool | None = None,
        dtype: DTypeLike | None = None,
    ) -> Tensor:
        """An empty tensor that is named after this layer."""
        tensor = filled((0,), 0, dtypes.as_dtype(dtype or "float32"))
        stem = f"{self._full_name}.{name or '_generated_var'}"
        tensor.name = stem if name else unique_name.generate(stem)
        tensor.persistable = bool(persistable)
        return tensor

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define forward().")

    def __call__(self, /, *inputs: Any, **kwargs: Any) -> Any:
        outer, state.layer = state.layer, self._full_name
        try:
            if state.hook is not None:
                return state.hook.call_layer(self, inputs, kwargs)
            if self._forward_pre_hooks or self._forward_post_hooks:
                return self._forward_with_hooks(self.forward, inputs, kwargs)
            return self.forward(*inputs, **kwargs)
        except (ValueError, TypeError, IndexError) as error:
            blame(error, self, Layer.__call__.__code__)
            raise
        finally:
            state.layer = outer

    def _forward_with_hooks(
        self,
        forward: Callable[..., Any],
        inputs: tuple[Any, ...],
        kwargs: dict[str, Any],
        adapt: Callable[[Any], Any] = lambda hook: hook,
    ) -> Any:
        def after(hook: _Hook, outputs: Any) -> Any:
            result = adapt(hook.function)(self, inputs, *[kwargs] * hook.with_kwargs, outputs)
            return outputs if result is None else result

        outputs, pending = None, list(self._forward_post_hooks.values())
        try:
            for hook in list(self._forward_pre_hooks.values()):
                result = adapt(hook.function)(self, inputs, *[kwargs] * hook.with_kwargs)
                if result is not None and hook.with_kwargs:
                    inputs, kwargs = result
                elif result is not None:
                    inputs = result if isinstance(result, tuple) else (result,)
            outputs = forward(*inputs, **kwargs)
            while pending:
                outputs = after(pending.pop(0), outputs)
            return outputs
        finally:
            for hook in pending:
                if hook.always_call:
                    after(hook, outputs)

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """Call `hook(layer, inputs)` before `forward`. What it returns replaces the inputs."""
        return HookHandle(self._forward_pre_hooks, _Hook(hook, with_kwargs), prepend)

    def register_forward_post_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> HookHandle:
        """Call `hook(layer, inputs, outputs)` after `forward`. It may return other outputs."""
        return HookHandle(self._forward_post_hooks, _Hook(hook, with_kwargs, always_call), prepend)

    def register_state_dict_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(state)` at the end of `state_dict`. It may return another state."""
        return HookHandle(self._state_dict_hooks, hook)

    def train(self, mode: bool = True) -> Self:
        """Put this layer and all below it in training mode, or with False, in evaluation mode."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode must be a bool, but got {mode!r}.")
        return self._set_training(mode)

    def eval(self) -> Self:
        """Put this layer and all below it in evaluation mode."""
        return self._set_training(False)

    def _set_training(self, mode: bool) -> Self:
        # As in Paddle, a sublayer's own `train` or `eval` is not called.
        for layer in self.sublayers(include_self=True):
            object.__setattr__(layer, "training", mode)
        return self

    @composite
    def clear_gradients(self, set_to_zero: bool = True) -> None:
        for parameter in self.parameters():
            if parameter.trainable:
                clear_gradient(parameter, set_to_zero)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self.parameters():
            clear_gradient(parameter, not set_to_none)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.trainable = requires_grad
        return self

    def get_extra_state(self) -> Any:
        """For subclasses to define. As in Paddle, `state_dict` does not call it."""
        raise RuntimeError(f"get_extra_state: {type(self).__name__} does not define it.")

    @aliases(prefix="structured_name_prefix")
    def state_dict(
        self,
        destination: dict[str, Any] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> dict[str, Any]:
        """The parameters and persistable buffers, by attribute path. They are not copies."""
        state = OrderedDict() if destination is None else destination
        return self._gather(state, include_sublayers, structured_name_prefix, use_hook, keep_vars)

    @aliases(prefix="structured_name_prefix")
    def to_static_state_dict(
        self,
        destination: dict[str, Any] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> dict[str, Any]:
        """`state_dict`, with the buffers that are not persistable too."""
        state = OrderedDict() if destination is None else destination
        settings = (include_sublayers, structured_name_prefix, use_hook, keep_vars)
        return self._gather(state, *settings, all_buffers=True)

    def _gather(
        self,
        state: dict[str, Any],
        deep: bool,
        prefix: str,
        use_hook: bool,
        keep_vars: bool,
        all_buffers: bool = False,
    ) -> dict[str, Any]:
        left_out = () if all_buffers else self._non_persistable_buffer_names_set
        for name, tensor in (*self._parameters.items(), *self._buffers.items()):
            if tensor is not None and name not in left_out:
                state[prefix + name] = tensor if keep_vars else detach(tensor)
        for name, layer in self._sub_layers.items() if deep else ():
            if layer is not None:
                path = f"{prefix}{name}."
                state = layer._gather(state, deep, path, use_hook, keep_vars, all_buffers)
        for hook in list(self._state_dict_hooks.values()) if use_hook else ():
            result = hook(state)
            state = state if result is None else result
        return state

    def set_state_dict(
        self, state_dict: Mapping[str, Any], use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """Copy values in, warning of what is skipped. Returns the missing and the unused keys.

        Without `use_structured_name`, the keys are the tensors' own names, not attribute paths.
        """
        targets = self._gather({}, True, "", False, True)
        if not use_structured_name:
            targets = {tensor.name: tensor for tensor in targets.values()}
        values, problems = _state.match(targets, state_dict)
        for message in _state.report(targets, state_dict, problems):
            warnings.warn(message, stacklevel=2)
        _state.load(targets, values)
        return list(problems), [key for key in state_dict if key not in values]

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """`set_state_dict`, except that with `strict` any mismatch is an error."""
        if assign:
            raise NotImplementedError("load_state_dict: assign=True is not supported.")
        targets = self._gather({}, True, "", False, True)
        problems = _state.match(targets, state_dict)[1]
        problems |= {key: "the layer has no such key" for key in state_dict if key not in targets}
        if strict and problems:
            lines = "".join(f"\n  {key}: {problem}" for key, problem in problems.items())
            raise RuntimeError(f"load_state_dict: the state does not fit the layer.{lines}")
        return IncompatibleKeys(*self.set_state_dict(state_dict))

    def to(
        self,
        device: Any = None,
        dtype: DTypeLike | None = None,
        blocking: bool | None = None,
        non_blocking: bool | None = None,
    ) -> Self:
        """Move the layer to `device`, and convert its floating tensors to `dtype`, in place."""
        if isinstance(device, DType) and dtype is None:
            device, dtype = None, device
        if device is not None:
            chosen = as_device("to", device)
            for tensor in (*self.parameters(), *self.buffers()):
                _state.move(tensor, chosen)
        return self if dtype is None else self.astype(dtype)

    def astype(self, dtype: DTypeLike | None = None) -> Self:
        """Convert the floating parameters and buffers in place. Integer ones stay as they are."""
        return self._cast_floats(dtypes.as_dtype(dtype), ())  # type: ignore[arg-type]

    def _cast_floats(self, dtype: DType, excluded: type | Sequence[type] | None) -> Self:
        if dtype._kind not in dtypes.INEXACT:
            raise DTypeError(f"A layer's dtype must be floating, but got {dtype._label}.")
        skipped = (excluded,) if isinstance(excluded, type) else tuple(excluded or ())
        for layer in self.sublayers(include_self=True):
            if not isinstance(layer, skipped):
                layer._dtype = dtype._label
                for tensor in (*layer._parameters.values(), *layer._buffers.values()):
                    if tensor is not None and tensor.dtype._kind in ("float", dtype._kind):
                        _state.convert(tensor, dtype)
        return self

    def _narrow_to(self, dtype: DType, excluded: type | Sequence[type] | None) -> Self:
        if excluded is None:  # Running statistics need more than 16 bits.
            excluded = [type(each) for each in self.sublayers(True) if "_variance" in vars(each)]
        return self._cast_floats(dtype, excluded)

    def float16(self, excluded_layers: type | Sequence[type] | None = None) -> Self:
        """Convert to float16, except layers of the given classes: by default, batch norms."""
        return self._narrow_to(dtypes.float16, excluded_layers)

    def bfloat16(self, excluded_layers: type | Sequence[type] | None = None) -> Self:
        """Convert to bfloat16, except layers of the given classes: by default, batch norms."""
        return self._narrow_to(dtypes.bfloat16, excluded_layers)

    def float(self, excluded_layers: type | Sequence[type] | None = None) -> Self:
        """Convert to float32, except layers of the given classes."""
        return self._cast_floats(dtypes.float32, excluded_layers)

    def half(self) -> Self:
        return self.astype(dtypes.float16)

    def double(self) -> Self:
        return self.astype(dtypes.float64)

    def cpu(self) -> Self:
        return self.to("cpu")

    def extra_repr(self) -> str:
        """The settings that `repr` shows between the brackets."""
        return ""

    def __repr__(self) -> str:
        def block(text: str) -> str:
            return "\n  " + text.replace("\n", "\n  ") + "\n" if text else ""

        settings = self.extra_repr()
        children = "\n".join(f"({name}): {layer!r}" for name, layer in self._sub_layers.items())
        settings = block(settings) if "\n" in settings else settings
        return f"{type(self).__name__}({settings}{block(children)})"

    def cuda(self, device: DeviceLike | None = None) -> Self:
        return self.to("gpu" if device is None else device)

    create_variable = create_tensor
    set_dict = load_dict = set_state_dict
    register_forward_hook = register_forward_post_hook


# Inside the class, this name would hide the built-in one from annotations.
Layer.type = aliases(dst_type="dtype")(Layer.astype)  # type: ignore[attr-defined]
Module = Layer
