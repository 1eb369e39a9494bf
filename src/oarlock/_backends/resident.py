"""The array of a tensor on an accelerator, and of a loose tensor anywhere."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from .._core.devices import Device
from .._core.dtypes import BY_NUMPY
from .._core.pending import Indirect, Looks, Settings, within
from .._core.shapes import Spec
from .._core.views import ViewPrimitive
from .._ir.recorder import results_of

_CHEAP_TO_FETCH = 1 << 16  # Elements.


class Keeper(Protocol):
    def fetch(self, whole: Resident) -> np.ndarray:
        """The values of `whole`, which the host then has too."""

    def receive(self, array: Any) -> Resident:
        """A copy of any array, on this device."""


class Resident(Indirect):
    """Row-major memory, or a view of it. Devices never write in place, so a write replaces values.

    The present values are in `host`, in `buffer`, in both, or still to be computed as `value`.
    If their computation has failed, they are nowhere.
    """

    __slots__ = ("buffer", "device", "host", "keeper", "receipt")

    base: Resident | None

    def __init__(
        self,
        spec: Spec,
        device: Device | None = None,
        keeper: Keeper | None = None,
        base: Resident | None = None,
        looks: Looks = (),
    ) -> None:
        self.spec, self.shape, self.dtype = spec, spec.shape, spec.dtype._numpy
        self.base, self.looks = base, looks
        # The rest belongs to a whole.
        self.device = device  # None while it is loose.
        self.keeper = keeper  # The accelerator that has its buffer, or is to compute it.
        self.host: np.ndarray | None = None  # Read-only if another array has it too.
        self.buffer: Any = None
        self.value = None
        self.receipt: object = None  # Counts its bytes as allocated for as long as it lives.

    @classmethod
    def of(cls, values: np.ndarray, device: Device | None = None) -> Resident:
        """For host memory that nobody else will write."""
        array = cls(Spec(values.shape, BY_NUMPY[values.dtype]), device)
        array.host = values if values.flags.c_contiguous else values.copy()
        return array

    @property
    def strides(self) -> tuple[Any, ...]:
        """Compiled code is looked up by the strides of its inputs, so they name the device too."""
        return (self.device,) if self.base is None else (self.base.device, *self.outline.strides)

    def looked(self, primitive: ViewPrimitive, settings: Settings) -> Resident:
        (spec,) = results_of(primitive, settings, self.spec).specs
        return Resident(spec, base=self.whole, looks=(*self.looks, (primitive, settings)))

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_sliver(self) -> bool:
        """Whether it is a small part of much memory that only its device has."""
        whole = self.whole
        return whole.host is None and whole.size > max(8 * self.size, _CHEAP_TO_FETCH)

    def read(self) -> np.ndarray:
        whole = self.whole
        if (values := whole.host) is None:
            assert whole.keeper is not None
            values = whole.keeper.fetch(whole)
        return within(values, self.looks)

    def move(self, device: Device | None, keeper: Keeper | None) -> None:
        """Get this whole ready to be written by `keeper`, or on the host."""
        self.device = device
        if keeper is not self.keeper:
            self.host, self.keeper = self.read(), keeper
            self.buffer = self.value = self.receipt = None
        if keeper is None and not self.read().flags.writeable:
            self.host = self.read().copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.read()


def on_host(array: Any) -> np.ndarray:
    """The values of any array that a back end has made."""
    return array.read() if type(array) is Resident else array
