"""What `core/shard.py` asks of every shard. The sources are in `support/source_cases.py`."""

import contextlib
import importlib
import pickle
import pkgutil

import numpy as np
import pytest
from support.compare import assert_same
from support.shards import NUM_ENVS, ROWS, Driver
from support.source_cases import CASES

import manyenv.sources
from manyenv.core.commands import RESET, REST, SEEDED_RESET, STEP, STEP_THEN_RESET
from manyenv.core.errors import Unsupported
from manyenv.core.shard import CAPABILITIES, Assign, Call, Rebuild
from manyenv.core.shard_features import InspectsSnapshots, WaitingShard, env_objects
from manyenv.executors.supervision import SupervisedSource


@pytest.fixture(params=CASES)
def build(request):
    """Builds a new source of one kind, and returns a driver of its shard."""
    with contextlib.ExitStack() as stack:

        def build(wrap=lambda source: source, **placement):
            driver = Driver(wrap(CASES[request.param]()), **placement)
            stack.callback(driver.shard.close)
            return driver

        yield build


def has(driver, *capabilities):
    return driver.spec.capabilities >= set(capabilities)


def rows_of(infos):
    return set(infos) if isinstance(infos, dict) else {int(r) for b in infos for r in b.rows}


def assert_no_transition(driver, rows=None):
    for name, column in driver.read(driver.buffers.outcomes, rows).items():
        assert not column.any(), name


def test_every_source_has_a_case():
    defined = set()
    for package in pkgutil.iter_modules(manyenv.sources.__path__, "manyenv.sources."):
        module = importlib.import_module(f"{package.name}.source")
        classes = [value for value in vars(module).values() if isinstance(value, type)]
        defined |= {c for c in classes if c.__module__ == module.__name__ and "build" in dir(c)}
    sources = [case() for name, case in CASES.items() if name != "external"]
    missing = defined - set(map(type, sources))
    # The first has a case, which starts threads. The second's rows make sense only to `to_poll`.
    assert {cls.__name__ for cls in missing} == {"ExternalSource", "DictSource"}


def test_it_is_what_its_source_declares(build):
    driver = build()
    source, shard, spec = driver.source, driver.shard, driver.spec
    assert spec.capabilities <= source.capabilities <= CAPABILITIES
    assert set(source.backends) <= {"inline", "threads", "processes"}
    assert source.traits.remedies.keys() <= CAPABILITIES
    assert isinstance(shard, WaitingShard) == source.traits.waits
    assert isinstance(shard, InspectsSnapshots) or not source.traits.needs_replay
    assert isinstance(shard.row_by_row, bool)
    assert source.row_bytes > 0
    if "processes" in source.backends and spec.device is None:
        assert pickle.loads(pickle.dumps(spec)).columns() == spec.columns()
    objects = env_objects(shard, list(ROWS))
    assert len({id(env) for env in objects if env is not None}) in (0, NUM_ENVS)


def test_a_reset_is_no_transition_and_a_step_leaves_its_inputs_alone(build):
    driver = build()
    for column in driver.buffers.outcomes.values():
        column[...] = 1
    assert_no_transition(driver.start())
    driver.run(STEP)
    assert driver.read(driver.buffers.inputs)["commands"].tolist() == [STEP] * NUM_ENVS
    assert driver.buffers.seeds.tolist() == [[100 + row, 0] for row in ROWS]
    assert driver.cursor[0] in (0, -1)
    results, layout = driver.results(), driver.spec.observation
    for i, leaf in enumerate(layout.leaves):
        assert all(leaf.space.contains(leaf.conform(v)) for v in results[f"observations_{i}"])


def test_a_same_step_reset_is_a_step_and_then_a_reset(build):
    one, two = build().start(), build().start()
    endings = 0
    for turn in range(7):
        extras = one.run(STEP_THEN_RESET, turn=turn)
        two.run(STEP, turn=turn)
        assert_same(one.read(one.buffers.outcomes), two.read(two.buffers.outcomes))
        (ended,) = two.ended().nonzero()
        if len(ended):
            endings += len(ended)
            assert_same(one.read(one.buffers.finals, ended), two.read(two.buffers.current, ended))
            two.run(np.where(two.ended(), RESET, REST))
        elif extras is not None:
            assert not extras.final_infos
        # Simulators number their own episodes, and those that end together race for the rows.
        if not one.source.traits.waits:
            assert_same(one.read(one.buffers.current), two.read(two.buffers.current))
    assert endings >= NUM_ENVS


def test_a_seeded_row_does_not_depend_on_its_block_or_on_threads(build):
    whole = build().start()
    if not has(whole, "seed"):
        assert "seed" in whole.source.traits.remedies
        return
    expected = whole.play(rows=[2, 3])
    assert_same(build(threads=2).start().play(rows=[2, 3]), expected)
    if "processes" in whole.source.backends:
        part = build(block=range(2, 4)).start()
        assert_same(part.play(), expected)
        extras = part.run(np.where(part.ended(), RESET, STEP))
        assert extras is None or rows_of(extras.infos) <= {2, 3}


def test_a_row_that_rests_or_is_not_named_stands_still(build):
    driver, twin = build().start(), build().start()
    both = driver, twin
    for each in both:
        each.run(STEP)
        each.run(np.where(each.ended(), RESET, REST))
    shown = driver.read(driver.buffers.current, [1, 3])
    moves = [
        ("masked_reset", [SEEDED_RESET, REST, RESET, REST], None),
        ("rest", [STEP, REST, STEP, REST], None),
        ("first_ready", RESET, [0, 2]),
        ("first_ready", STEP, [2]),
    ]
    for capability, commands, rows in moves:
        if has(driver, capability) and not (driver.source.traits.waits and rows == [0, 2]):
            driver.run(commands, rows)
            assert_same(driver.read(driver.buffers.current, [1, 3]), shown)
            assert_no_transition(driver, [1, 3])
    assert_same(driver.play(2, rows=[1, 3]), twin.play(2, rows=[1, 3]))


def test_saved_rows_go_on_exactly_wherever_they_are_loaded(build):
    driver = build().start()
    if not has(driver, "snapshot"):
        with pytest.raises(Unsupported):
            driver.save([0])
        with pytest.raises(Unsupported):
            driver.load([0], {})
        return
    driver.run(STEP)
    driver.run(np.where(driver.ended(), RESET, REST))
    state = driver.save([0, 1])
    assert {len(column) for column in state.values()} == {2}
    kept = pickle.dumps(state)
    expected = driver.play(rows=[0, 1])
    assert_same(state, pickle.loads(kept))
    for other, rows in (driver, [0, 1]), (build(), [2, 3]):
        other.start().load(rows, state)
        assert_same(other.play(rows=rows), expected)


def test_state_that_does_not_fit_changes_no_row(build):
    driver, twin = build().start(), build().start()
    if has(driver, "snapshot"):
        driver.play(3)
        state = driver.save([0, 1])
        del state[max(state)]
        with pytest.raises(ValueError):  # noqa: PT011
            twin.load([0, 1], state)
    assert_same(twin.play(4), build().start().play(4))


def test_attributes_are_reached_row_by_row(build):
    driver = build().start()
    shard, rows = driver.shard, [3, 1, 0, 2]
    if not has(driver, "call"):
        with pytest.raises(Unsupported):
            shard.assign(Assign(rows, "render_mode", [None] * NUM_ENVS))
        return
    assert shard.call(Call(rows, "render_mode", (), {})) == [None] * NUM_ENVS
    with pytest.raises(manyenv.EnvError, match="no_such_name") as failure:
        shard.call(Call(rows, "no_such_name", (), {}))
    assert failure.value.env_id == (0 if driver.source.traits.calls_whole_batch else 3)


def test_under_supervision_it_is_the_same_and_can_be_rebuilt(build):
    plain = build()
    if plain.source.traits.cannot_rebuild:
        assert "processes" not in plain.source.backends
        return
    expected, supervised = plain.start().play(), build(SupervisedSource).start()
    assert_same(supervised.play(), expected)
    supervised.shard.rebuild(Rebuild(list(ROWS)))
    assert_same(supervised.start().play(), expected)
