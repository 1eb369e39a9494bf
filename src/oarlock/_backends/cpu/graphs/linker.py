"""Planning the steps of a graph one after another, into as few native calls as can be."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence

import numpy as np

from ...._compiler.fusion import Group
from ...._core.dims import same_shape
from ...._core.shapes import Shape, Spec
from ...._core.state import state
from ...._ir.graph import Call, Graph
from ...._primitives.assignment import put
from ...._primitives.windows import resample
from .. import kernels
from ..buffers import Buffer
from ..codegen.targets import Target
from ..kernels.loops import common_order, copy, elementwise
from ..kernels.reduction import MONOIDS, reduce
from ..kernels.rows import by_rows
from ..plan import Epilogue, Plan, Unsupported
from ..program import code_of
from .executable import Blueprint, HostStage, Launches, Origin, Summary
from .places import Block, Place, Places, outline
from .relays import Relay, calls_of
from .roles import Chain
from .rows import Rows

Order = Sequence[int] | None


class _GraphPlan(Plan):
    """Its results lie wherever the linker puts them."""

    place_result: Callable[[Order, bool], Buffer]

    def result(self, spec: Spec, order: Order = None, has_gaps: bool = False) -> Buffer:
        return self.place_result(order, has_gaps)


class Linker:
    def __init__(
        self,
        graph: Graph,
        steps: Sequence[Call | Group | Relay | Rows],
        inputs: Sequence[np.ndarray],
        exact: bool,
        target: Target,
        threads: int,
    ) -> None:
        self._graph, self._steps, self._exact = graph, steps, exact
        self._plan = _GraphPlan(target, threads)
        self._places = Places(graph, self._plan, inputs, (step.operands for step in steps), exact)
        self._stages: list[HostStage | Launches] = []
        self._checks: list[tuple[int, HostStage]] = []
        self._sections: list[tuple[int, Sequence[Call]]] = [(0, ())]
        self._summary = Summary(graph, target)

    def blueprint(self) -> Blueprint:
        for step in self._steps:
            calls = step.calls if isinstance(step, Rows) else calls_of(step)
            self._sections.append((self._plan.length, calls))
            before = self._progress()
            with self._plan.scope():
                self._add(step)
            self._note_access(calls, before)
            self._places.finish_step(v for call in calls for v in (*call.operands, *call.results))
        self._sections.append((self._plan.length, ()))
        self._deliver()
        self._end_native_stage()
        outputs = [self._places.outputs[i].buffer for i in range(len(self._graph.outputs))]
        sizes = self._plan.workspace_bytes, self._places.arena.size
        constants = list(self._plan.constants.values())
        return Blueprint(self._stages, sizes, outputs, constants, self._summary)

    def _progress(self) -> tuple[int, ...]:
        plan = self._plan
        return len(plan.steps), plan.temporaries, len(self._checks), len(self._stages)

    def _note_access(self, calls: Sequence[Call], before: tuple[int, ...]) -> None:
        """One launch that has no workspace and cannot fail touches only its calls' values."""
        if state.sizes is None and self._progress() == (before[0] + 1, *before[1:]):
            sides = (
                [v for call in calls for v in call.operands],
                [v for call in calls for v in call.results],
            )
            reads, writes = (
                [self._places[v].buffer for v in side if v in self._places] for side in sides
            )
            self._plan.steps[-1] = self._plan.steps[-1]._replace(access=(reads, writes))

    def _add(self, step: Call | Group | Relay | Rows) -> None:
        if isinstance(step, Rows):
            self._add_rows(step)
        elif isinstance(step, Relay):
            self._add_relay(step)
        elif isinstance(step, Group):
            self._add_group(step)
        elif step.is_view:
            self._add_view(step)
        else:
            self._add_call(step)

    def _add_relay(self, relay: Relay) -> None:
        plan, places, lines = self._plan, self._places, len(self._summary.lines)
        spec = self._graph.specs[calls_of(relay.steps[-1])[0].operands[0]]
        with plan.together(tuple(spec.shape[axis] for axis in relay.order[: relay.sliced])):
            buffer, places.busy = plan.passed(spec, relay.order), relay.operands
            place = Place(Block(buffer), (), buffer)  # All but the last step work in place there.
            for step in relay.steps[:-1]:
                for call in calls_of(step):
                    if self._graph.specs[call.results[0]].dtype is spec.dtype:
                        places.assign(call.results[0], place)
            for step in relay.steps:
                self._add(step)
        places.busy = []
        del self._summary.lines[lines:]
        self._describe(calls_of(relay), "slice by slice")

    def _add_rows(self, rows: Rows) -> None:
        places, specs, (*_, last) = self._places, self._graph.specs, rows.steps
        given = [places[value].buffer.broadcast(rows.shape) for value in rows.inputs]
        order = common_order(given, rows.shape)
        are_runs = order[-1] == rows.axis and all(x.strides[rows.axis] in (0, 1) for x in given)
        if not are_runs or any(value in places.homes for value in rows.outputs):
            for done, step in enumerate(rows.steps, 1):
                places.busy = [value for later in rows.steps[done:] for value in later.operands]
                self._add(step)
            return
        if isinstance(last, Group) and not last.reduction:  # It alone may overwrite an input.
            self._place_outputs(last, last.outputs, order)
        for value in rows.outputs:
            if value not in places:
                places.fresh(value, order)
        buffers = {v: places[v].buffer.broadcast(rows.shape) for v in rows.inputs + rows.outputs}
        passed = {value: specs[value] for value in rows.passed}
        by_rows(self._plan, rows.stages(self._graph), order, buffers, passed)
        self._describe(rows.calls, "row by row")

    def _describe(self, calls: Sequence[Call], remark: str = "") -> None:
        spec = self._graph.specs[calls[0].results[0]]
        names = " + ".join(call.primitive.name for call in calls)
        kind = "fused kernel" if len(calls) > 1 else "kernel"
        self._summary.lines.append(
            f"{remark or kind}: {names} -> {spec.dtype._label}{list(spec.shape)}"
        )

    def _end_native_stage(self) -> None:
        if self._plan.steps:
            origin = Origin(self._graph, self._sections)
            self._stages.append(Launches(code_of(self._plan), self._checks, origin))
        self._plan.steps, self._plan.loops, self._checks = [], [], []
        self._sections = [(0, self._sections[-1][1])]

    def _on_host(self, stage: HostStage) -> None:
        self._end_native_stage()
        self._stages.append(stage)

    def _copy(self, source: Place, target: Place) -> Place:
        try:
            copy(self._plan, source.buffer, target.buffer)
        except Unsupported:
            self._on_host(self._reference(None, [source], [target]))
        return target

    def _add_view(self, call: Call) -> None:
        (operand,), (value,) = call.operands, call.results
        looks, source = ((call.primitive, call.settings),), self._places[operand]
        place = source.within(looks)  # type: ignore[arg-type]
        if place is None:
            dense = self._copy(source, self._places.temporary(self._graph.specs[operand]))
            place = dense.within(looks)  # type: ignore[arg-type]
            self._describe([call], "copy")
        assert place is not None
        self._places.assign(value, place)

    def _overwritten(self, call: Call) -> list[Place] | None:
        """The places of the operands that `call` overwrites, if it may really do so."""
        positions = call.primitive.overwrites
        targets = [self._places[call.operands[position]] for position in positions]
        others = [value for i, value in enumerate(call.operands) if i not in positions]
        distinct = len({target.block for target in targets}) == len(call.results)
        free = (self._places.can_overwrite(*pair, others) for pair in zip(targets, call.results))
        return targets if distinct and all(free) else None

    def _add_put(self, call: Call) -> None:
        places, (value,), looks = self._places, call.results, call.params["looks"]
        whole, part = (places[operand] for operand in call.operands)
        if self._overwritten(call) and whole.within(looks):
            target = places.assign(value, whole)
        else:
            reshapes = any(primitive.shows for primitive, _ in looks)
            order = None if reshapes else common_order([whole.buffer], whole.buffer.shape)
            target = self._copy(whole, places.fresh(value, order))
        view = target.within(looks)
        assert view is not None
        self._copy(part, view)
        self._describe([call])

    def _add_call(
        self, call: Call, place_first: Callable[[Order, bool], Place] | None = None
    ) -> bool:
        """Returns whether a kernel does the work, and not NumPy."""
        if call.primitive is put:
            self._add_put(call)
            return True
        plan, places = self._plan, self._places
        operands = [places[value] for value in call.operands]
        specs = [self._graph.specs[value] for value in call.results]
        targets, results = self._overwritten(call), iter(call.results)
        for value, target in zip(call.results, targets or ()):
            places.assign(value, target)

        def place(value: int, order: Order, has_gaps: bool = False) -> Place:
            if place_first:
                return place_first(order, has_gaps)
            return places.get(value) or places.fresh(value, order, has_gaps)

        plan.place_result = lambda *layout: place(next(results), *layout).buffer
        steps, loops, first = len(plan.steps), len(plan.loops), plan.length
        try:
            buffers = [operand.buffer for operand in operands]
            kernels.lower(call.primitive, plan, None if targets else specs, buffers, call.params)
        except Unsupported as reason:
            del plan.steps[steps:], plan.loops[loops:]
            orders = self._orders_on_host(call, operands)
            made = [place(value, order) for value, order in zip(call.results, orders)]
            self._on_host(self._reference(call, operands, [] if targets else made))
            remark = "message" if call.primitive.is_message else f"fallback to NumPy, as {reason}"
            self._describe([call], remark)
            return False
        if call.primitive.fallible:
            self._checks.append((first, self._reference(call, operands, [])))
        if not place_first:
            self._describe([call])
        return True

    def _reference(
        self, call: Call | None, operands: list[Place], results: list[Place]
    ) -> HostStage:
        known = self._graph.specs
        specs = call and call.primitive.check([known[v] for v in call.operands], call.params)
        reads, writes = ([place.site for place in places] for places in (operands, results))
        return HostStage(call, specs, reads, writes, Origin(self._graph, self._sections[-1:]))

    def _orders_on_host(self, call: Call, operands: list[Place]) -> list[Order]:
        """NumPy picks its own layout. Later sums follow it, so exactness needs the same one."""
        buffers, shape = [place.buffer for place in operands], self._graph.specs[call.results[0]][0]
        if self._exact and not (call.primitive.fallible and not call.primitive.screen):
            with contextlib.suppress(ValueError, IndexError):
                arrays = self._reference(call, operands, []).evaluated([*map(_blank, buffers)])
                return [
                    np.argsort([-abs(s) for s in a.strides], kind="stable").tolist() for a in arrays
                ]
        order = common_order(buffers, shape) if len(call.results) == 1 else None
        return [order] * len(call.results)

    def _add_group(self, group: Group) -> None:
        plan, places, inputs = self._plan, self._places, group.loop_inputs
        if group.reduction is not None:
            self._describe(group.members)
            chain = Chain.of(self._graph, group.calls, inputs, [*group.reduction.operands])
            buffers = [places[value].buffer.broadcast(group.shape) for value in inputs]
            out = places.fresh(group.outputs[0], common_order(buffers, group.shape))
            reduce(plan, chain, buffers, [out.buffer], MONOIDS[group.reduction.primitive])
            return
        product = group.product.results[0] if group.product else None
        outputs = [value for value in group.outputs if value != product]
        chain = Chain.of(self._graph, group.calls, inputs, outputs)

        def buffers_of(values: list[int]) -> list[Buffer]:
            return [places[value].buffer for value in values]

        def place_product(order: Order, has_gaps: bool) -> Place:
            assert product is not None and group.product is not None
            # An epilogue wants all that is as large as the product to be laid out alike.
            others = (self._graph.specs[value].shape for value in inputs if value != product)
            has_gaps &= len(group.outputs) == 1 and group.product.primitive is not resample
            has_gaps &= not any(same_shape(shape, group.shape) for shape in others)
            takers = [] if self._exact and self._turns_layout(group, order) else outputs
            place = places.get(product) or self._place_product(
                group, product, takers, order, has_gaps
            )
            self._place_outputs(group, outputs, place.buffer.order)
            plan.epilogue = Epilogue(
                chain, chain.cost, place.buffer, buffers_of(inputs), buffers_of(outputs)
            )
            return place

        if group.product is None:
            homes = [places.homes[value].buffer for value in outputs if value in places.homes]
            leaders = homes[:1] or buffers_of(inputs)
            self._place_outputs(group, outputs, common_order(leaders, group.shape))
        else:
            has_kernel = self._add_call(group.product, place_product)
            taken, plan.epilogue = has_kernel and plan.epilogue is None, None
            if has_kernel:
                self._describe(group.members if taken else [group.product])
            if taken:
                return
        self._describe(group.calls)
        elementwise(plan, chain, buffers_of(inputs), buffers_of(outputs), chain.cost)

    def _place_product(
        self, group: Group, product: int, outputs: list[int], order: Order, has_gaps: bool
    ) -> Place:
        """Where nothing else needs the product, an output takes its place."""
        places, specs = self._places, self._graph.specs
        for value in outputs if product not in group.outputs else ():
            if specs[value] == specs[product] and value not in places.homes:
                return places.assign(product, places.fresh(value, order, has_gaps))
        return places.fresh(product, order)

    def _eager_buffers(self, group: Group, order: Order) -> dict[int, Buffer]:
        """The layouts that the group's values have in eager mode, where its product has `order`."""
        found: dict[int, Buffer] = {}
        for call in group.members:
            if call is not group.product:
                operands = [found.get(v) or self._places[v].buffer for v in call.operands]
                order = common_order(operands, group.shape)
            found |= {v: outline(self._graph.specs[v], order) for v in call.results}
        return found

    def _turns_layout(self, group: Group, order: Order) -> bool:
        return len({each.strides for each in self._eager_buffers(group, order).values()}) > 1

    def _place_outputs(self, group: Group, outputs: list[int], order: Shape) -> None:
        places, eager = self._places, self._eager_buffers(group, order) if self._exact else {}
        shared = [*group.product.operands, *group.product.results] if group.product else []
        spare = [p for p in map(places.get, group.loop_inputs) if p and p.block.is_temporary]
        for value in outputs:
            if value in places:
                continue
            order = eager[value].order if eager else order
            home = [places.homes[value]] if value in places.homes else []
            candidates = home + [place for place in spare if place.buffer.order == order]
            free = functools.partial(places.can_overwrite, value=value, shared=shared)
            reused = next(filter(free, candidates), None)
            if reused is None or (not home and not group.product and places.is_part(value)):
                places.fresh(value, order, has_gaps=not group.product)
            else:
                places.assign(value, reused)

    def _deliver(self) -> None:
        """Copy the outputs and the final values that were not computed where they belong."""
        graph, places = self._graph, self._places
        for position, (value, _) in enumerate(graph.outputs):
            if 0 in graph.specs[value].shape:
                places.output(position, None)
            elif position not in places.outputs:
                source = places[value]
                order = common_order([source.buffer], source.buffer.shape)
                target = places.output(position, order) or places.output(position, None)
                assert target is not None
                self._copy(source, target)
        moves = [
            (places[value], places[target], graph.specs[value])
            for target, value in graph.writes.items()
            if places[value].buffer != places[target].buffer
        ]
        changing = {target.block for _, target, _ in moves}
        sources = [
            self._copy(source, places.temporary(spec)) if source.block in changing else source
            for source, _, spec in moves
        ]
        for source, (_, target, _) in zip(sources, moves):
            self._copy(source, target)


def _blank(buffer: Buffer) -> np.ndarray:
    """Zeros with the layout of `buffer`."""
    low, high = buffer.allocation.low, buffer.allocation.high
    memory, size = np.zeros(high - low + 1, buffer.dtype._numpy), buffer.dtype.itemsize
    strides = [stride * size for stride in buffer.strides]
    return np.ndarray(buffer.shape, memory.dtype, memory, (buffer.offset - low) * size, strides)
