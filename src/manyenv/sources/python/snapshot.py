"""Saves and loads Python envs exactly, or says by name what stands in the way."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import gymnasium

from manyenv.core.buffers import Arrays
from manyenv.core.copies import own_copy
from manyenv.core.errors import Unsupported, env_failure
from manyenv.core.interrupts import is_interrupt
from manyenv.core.recipe import RowKwargs
from manyenv.core.shard import Placement
from manyenv.core.shard_features import SnapshotInspection
from manyenv.sources.python import own_state
from manyenv.sources.python.fallback import FallbackWatch
from manyenv.sources.python.layers import (
    create_lazy_generators,
    keeps_own_state,
    layers_of,
    names_of,
    put_state,
    skip_step_check,
    state_of,
)
from manyenv.state import blobs, code, columns, pickles, settings
from manyenv.state.objects import attributes_of, replace_attributes
from manyenv.state.pickles import SharedGenerator, Unsavable

_FORMS = {"layers": columns.BYTES, "state": columns.BYTES}
_MOST_VARIANTS = 4
_OWN = " with get_state()"


class PythonSnapshots:
    """A row is two values: what its env is made of, and the state of each layer."""

    def __init__(self, envs: list[gymnasium.Env], kwargs: RowKwargs, placement: Placement) -> None:
        self._envs = envs
        self._kwargs = kwargs
        self._first = placement.block.start
        self._cursor = placement.cursor
        # Set by `inspect`, for envs that may or may not draw from `np.random`.
        self.watch: FallbackWatch | None = None
        # Each row has streams in place of the global generators, and they are saved beside it.
        self.has_own_streams = False
        # Whether views of a MuJoCo simulation are saved, or refused.
        self.with_mujoco_views = False
        self._inspected = False
        # By row: its env, which may since have been rebuilt, and a record for each layer.
        self._originals: dict[int, tuple[Any, list[own_state.Originals]]] = {}

    def inspect(self) -> SnapshotInspection:
        """Looks at one env of each kind."""
        rows, self._inspected = self._kinds(), True
        suspicion, has_get_state = None, True
        for row in rows.values():
            layers = self._layers_at(row)
            try:
                classes = self._try_out(layers)
                if found := code.outside_state(classes):
                    suspicion = found
                has_get_state &= keeps_own_state(layers[-1])
            except Unsavable as reason:
                return SnapshotInspection(
                    f"env {row}: {_explain(layers, reason, self.with_mujoco_views)}"
                )
            except Exception as error:
                if is_interrupt(error):
                    raise
                name = names_of(layers)[-1]
                return SnapshotInspection(f"{name} cannot be saved: reading it raised {error!r}")
        return SnapshotInspection(None, rows, suspicion, has_get_state)

    def _kinds(self) -> dict[Hashable, int]:
        """The first row with each stack of classes, and a few more whose arguments differ.

        A flag or a name may choose another simulator, where a number seldom does.
        """
        rows: dict[Hashable, int] = {}
        variants: Counter[Hashable] = Counter()
        for row, env in enumerate(self._envs, self._first):
            names, arguments = tuple(names_of(layers_of(env))), self._kwargs.of(row).items()
            kind = names, *((k, v) for k, v in arguments if isinstance(v, bool | str))
            if kind not in rows and variants[names] < _MOST_VARIANTS:
                rows[kind] = row
                variants[names] += 1
        return rows

    def _try_out(self, layers: list[Any]) -> frozenset[type]:
        """Raises `Unsavable`, or returns the classes of the env and of what it holds."""
        # `get_state` need not work before a reset.
        others = [layer for layer in layers if not keeps_own_state(layer)]
        held = pickles.try_out(list(map(state_of, others)), layers, self.with_mujoco_views)
        classes = code.classes_around(layers) | held
        if self.has_own_streams:
            return classes
        _refuse_outside_draws(layers, held, watched=True)
        if self.watch is None and code.outside_draw(classes):
            self.watch = FallbackWatch(names_of(layers)[-1])
        return classes

    def _layers_at(self, row: int) -> list[Any]:
        return layers_of(self._envs[row - self._first])

    def note_assignment(self, rows: Sequence[int], name: str) -> None:
        """`get_state` may not know of an attribute that the caller is about to set."""
        for row in rows:
            layers = self._layers_at(row)
            if any(keeps_own_state(layer) for layer in layers):
                for layer, originals in zip(layers, self._originals_of(row, layers), strict=True):
                    if keeps_own_state(layer):
                        with contextlib.suppress(Exception):
                            own_state.note(layer, name, originals)

    def save(self, rows: Sequence[int]) -> Arrays:
        self._rely_on_watch()
        structures, states = [], []
        for row in rows:
            with self._at(row, "get_state()") as layers:
                structures.append(blobs.pack_plain(self._structure(row, layers)))
                states.append(self._pack(row, layers))
        return {"layers": columns.of_bytes(structures), "state": columns.of_bytes(states)}

    def save_env(self, env: gymnasium.Env, row: int) -> Arrays:
        """For an env without `get_state` that is in no row. Errors name it as `row`."""
        layers = layers_of(env)
        saved = {
            "layers": blobs.pack_plain(self._structure(row, layers)),
            "state": self._pack(row, layers),
        }
        return {name: columns.of_bytes([blob]) for name, blob in saved.items()}

    def load(self, rows: Sequence[int], state: Arrays) -> None:
        columns.require_forms(state, _FORMS, "a Python env")
        self._rely_on_watch()
        decoded = []
        for row, structure, blob in zip(rows, state["layers"], state["state"], strict=True):
            with self._at(row, "restore()") as layers:
                decoded.append(self._unpack(row, layers, blobs.unpack(structure), blob))
        with contextlib.ExitStack() as undo:
            for row, states in zip(rows, decoded, strict=True):
                with self._at(row, "set_state()") as layers:
                    self._put(row, layers, states, undo)
                skip_step_check(self._envs[row - self._first])
            undo.pop_all()

    def _rely_on_watch(self) -> None:
        if not self._inspected:  # This worker has taken the place of the one that the pool asked.
            self.inspect()
        if self.watch is not None:
            if self.watch.reason:
                raise Unsupported(self.watch.reason)
            self.watch.relied_on = True

    def _structure(self, row: int, layers: list[Any]) -> dict[str, Any]:
        own = [keeps_own_state(layer) for layer in layers]
        names = [name + _OWN * has for name, has in zip(names_of(layers), own, strict=True)]
        # Where attributes are saved, they carry whatever the arguments decided.
        return {"names": names, "arguments": self._arguments(row, layers[-1]) if own[-1] else {}}

    def _arguments(self, row: int, base: Any) -> dict[str, str]:
        registered = getattr(getattr(base, "spec", None), "kwargs", None) or {}
        return settings.describe({**registered, **self._kwargs.of(row)})

    def _pack(self, row: int, layers: list[Any]) -> bytes:
        create_lazy_generators(layers)
        anchors = _anchors(layers)
        try:
            states = [
                own_state.state_of(layer, originals) if keeps_own_state(layer) else state_of(layer)
                for layer, originals in zip(layers, self._originals_of(row, layers), strict=True)
            ]
            blob, classes = blobs.pack(states, anchors, self.with_mujoco_views)
            if not self.has_own_streams:
                _refuse_outside_draws(layers, classes, self.watch is not None)
        except Unsavable as reason:
            raise Unsupported(
                f"env {row}: {_explain(layers, reason, self.with_mujoco_views)}"
            ) from None
        return blob

    def _unpack(self, row: int, layers: list[Any], structure: Any, blob: bytes) -> list[Any]:
        own = self._structure(row, layers)
        if not isinstance(structure, dict) or structure.keys() != own.keys():
            raise ValueError("the snapshot is damaged: it does not list an env's layers")
        if structure["names"] != own["names"]:
            raise ValueError(
                f"the snapshot is of {_nested(structure['names'])}, "
                f"and env {row} is {_nested(own['names'])}"
            )
        states = blobs.unpack(blob, _anchors(layers))
        if not (isinstance(states, list) and len(states) == len(layers)):
            raise ValueError("the snapshot is damaged: it lacks the state of a layer")
        held = states[-1].get("own")
        owner = f"env {row}, whose get_state() does not hold it"
        held = held if isinstance(held, dict) else ()
        settings.require_same(structure["arguments"], own["arguments"], owner, held)
        return states

    def _put(
        self, row: int, layers: list[Any], states: list[Any], undo: contextlib.ExitStack
    ) -> None:
        each = zip(layers, states, self._originals_of(row, layers), strict=True)
        for layer, state, originals in reversed(list(each)):
            if keeps_own_state(layer):
                undo.callback(_undo_function(layer, originals))
                own_state.put_state(layer, state, originals)
            else:
                undo.callback(replace_attributes, layer, attributes_of(layer))
                put_state(layer, state)

    def _originals_of(self, row: int, layers: list[Any]) -> list[own_state.Originals]:
        known = self._originals.get(row)
        if known is None or known[0] is not layers[0] or len(known[1]) != len(layers):
            known = self._originals[row] = layers[0], [{} for _ in layers]
        return known[1]

    @contextlib.contextmanager
    def _at(self, row: int, during: str) -> Iterator[list[Any]]:
        self._cursor[0] = row
        try:
            yield self._layers_at(row)
        except BaseException as error:
            refusals = ValueError if during == "restore()" else Unsupported
            if isinstance(error, refusals) or is_interrupt(error):
                raise
            if during == "get_state()":
                raise env_failure(error, row, during) from error
            raise ValueError(
                f"env {row} refused the snapshot in {during}: {type(error).__name__}: {error}"
            ) from error
        finally:
            self._cursor[0] = -1


def _undo_function(layer: Any, originals: own_state.Originals) -> Callable[[], None]:
    try:
        before = own_state.state_of(layer, originals)
    except Exception:
        # It has no state to give before its first reset.
        return functools.partial(replace_attributes, layer, attributes_of(layer))
    before = {name: own_copy(value) for name, value in before.items()}

    def undo() -> None:
        try:
            own_state.put_state(layer, before, originals)
        except Exception as error:
            # Not a `ValueError`, which would say that nothing has changed.
            raise RuntimeError(
                f"{type(layer).__name__} refused its own state: {error!r}"
            ) from error

    return undo


def _anchors(layers: list[Any]) -> list[Any]:
    """The objects that stay in place, so that a saved reference to one is to the reader's own."""
    base = layers[-1]
    stays = isinstance(base, gymnasium.Env) and keeps_own_state(base)
    return [*layers, base.np_random] if stays else layers


def _refuse_outside_draws(layers: list[Any], held: set[type], watched: bool) -> None:
    """Refuse draws from a shared generator. Even `get_state` cannot save what those give."""
    if reason := code.outside_draw(code.classes_around(layers) | held, watched):
        raise SharedGenerator(reason)


def _explain(layers: list[Any], reason: Unsavable, with_mujoco_views: bool) -> str:
    at_fault, text = layers[-1], str(reason)
    for layer, name, value in _saved_attributes(layers):
        try:
            pickles.try_out(value, layers, with_mujoco_views)
        except Unsavable as found:
            at_fault, reason = layer, found
            text = f"in {type(layer).__name__}.{name}, {found}"
            break
    if not (keeps_own_state(at_fault) or isinstance(reason, SharedGenerator)):
        text += f". It can be if {type(at_fault).__name__} has get_state() and set_state(state)"
    return f"{type(layers[-1]).__name__} cannot be saved exactly: {text}"


def _saved_attributes(layers: list[Any]) -> Iterator[tuple[Any, str, Any]]:
    for layer in layers:
        if not keeps_own_state(layer):
            with contextlib.suppress(Unsavable):
                yield from ((layer, *item) for item in state_of(layer)["attributes"].items())


def _nested(names: Any) -> str:
    return "(".join(map(str, names)) + ")" * (len(names) - 1)
