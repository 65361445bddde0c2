"""The replay against a twin that keeps every step in a list."""

import dataclasses

import numpy as np
import pytest
import scipy.stats
import tensorflow as tf
from support import FRAME, add_block, filled_trainer, random_blocks

from dopamine_cs.base.errors import RunError
from dopamine_cs.base.steps import Steps
from dopamine_cs.replay import tables
from dopamine_cs.replay.buffer import ReplayBuffer
from dopamine_cs.replay.layout import Layout
from dopamine_cs.replay.priorities import SumTree
from dopamine_cs.replay.stores import RowStore
from dopamine_cs.replay.tile_store import TileStore
from dopamine_cs.studies import xla_inspection

GAMMA = 0.9


class Twin:
    def __init__(self, layout):
        self.layout, self.steps = layout, []

    def add(self, block):
        self.steps += [Steps(*(field[index] for field in block)) for index in np.ndindex(block.first.shape)]

    def state(self, number):
        frames = [self.steps[number].frame]
        while len(frames) < 4 and not self.steps[number].first:
            number -= self.layout.lanes
            frames.insert(0, self.steps[number].frame)
        return np.stack([np.zeros(FRAME, np.uint8)] * (4 - len(frames)) + frames, axis=-1)

    def drawable(self):
        lanes, lost = self.layout.lanes, len(self.steps) - self.layout.capacity
        numbers = range(lost + 3 * lanes if lost > 0 else 0, len(self.steps) - self.layout.horizon * lanes)
        return [number for number in numbers if not self.steps[number].cut]

    def outcome(self, number):
        """The return, the bootstrap's weight, and the frame to bootstrap from."""
        total, weight = 0.0, 1.0
        for _ in range(self.layout.horizon):
            step = self.steps[number]
            if step.cut:
                break
            total += weight * step.reward
            if step.terminal:
                return total, 0.0, None
            weight, number = weight * GAMMA, number + self.layout.lanes
        return total, weight, number


def assert_equal_to_twin(replay, twin):
    everything = np.arange(max(0, replay.added - replay.layout.capacity), replay.added)
    numbers = twin.drawable()
    assert everything[replay.drawable(everything)].tolist() == numbers
    batch = replay.transitions(tf.constant(replay.slots(np.array(numbers))), replay.layout.horizon, GAMMA)
    batch = tf.nest.map_structure(np.asarray, batch)
    for row, number in enumerate(numbers):
        step, (reward, discount, later) = twin.steps[number], twin.outcome(number)
        assert np.array_equal(batch.state[row], twin.state(number))
        assert later is None or np.array_equal(batch.next_state[row], twin.state(later))
        assert (batch.first[row], batch.action[row], batch.terminal[row]) == (step.first, step.action, later is None)
        assert batch.behaviour_probability[row] == step.behaviour_probability
        assert (batch.reward[row], batch.discount[row]) == pytest.approx((reward, discount), abs=1e-6)


def small_layout(lanes=2, horizon=1, store=TileStore):
    return Layout(lanes * 70, lanes, lanes * 10, store, FRAME, 4, horizon, bytes_per_frame=100, longest_segment=60)


@pytest.mark.parametrize("store", [TileStore, RowStore])
@pytest.mark.parametrize(("lanes", "horizon"), [(1, 1), (2, 3), (3, 1), (3, 5)])
def test_transitions_equal_the_twins_across_resets_and_eviction(lanes, horizon, store):
    layout = small_layout(lanes, horizon, store)
    replay, twin, blocks = ReplayBuffer(layout), Twin(layout), random_blocks(lanes, 10, lanes)
    for count in range(25):
        block = next(blocks)
        replay.add(replay.encode(block))
        twin.add(block)
        if count % 4 == 0:
            assert_equal_to_twin(replay, twin)


@pytest.mark.parametrize("blocks_before", [2, 6, 7, 13])
@pytest.mark.parametrize("store", [TileStore, RowStore])
def test_a_restored_replay_goes_on_as_the_original_would(blocks_before, store):
    layout = small_layout(store=store)
    original, twin, blocks = ReplayBuffer(layout), Twin(layout), random_blocks(1, 10)
    for _ in range(blocks_before):
        twin.add(block := next(blocks))
        original.add(original.encode(block))
    restored = ReplayBuffer(layout)
    restored.restore(original.take_unsaved())
    for _ in range(2):
        twin.add(block := next(blocks))
        for replay in original, restored:
            replay.add(replay.encode(block))
    assert_equal_to_twin(restored, twin)
    assert restored.bytes_in_use == original.bytes_in_use


def noise_blocks():
    rng = np.random.default_rng(0)
    return (b._replace(frame=rng.integers(256, size=b.frame.shape, dtype=np.uint8)) for b in random_blocks(0, 100))


def test_frames_that_outgrow_the_budget_move_to_a_larger_store_unchanged():
    layout = dataclasses.replace(small_layout(), capacity=1000, block_steps=200, bytes_per_frame=1)
    replay, twin, blocks = ReplayBuffer(layout), Twin(layout), noise_blocks()
    before = replay.frames.allocation
    for _ in range(6):
        twin.add(block := next(blocks))
        replay.add(replay.encode(block))
    assert replay.frames.allocation > before
    assert_equal_to_twin(replay, twin)


@pytest.mark.parametrize("new_tiles", [True, False])
def test_a_budget_that_suffices_in_all_suffices_however_it_splits_between_tiles_and_strips(new_tiles):
    rng = np.random.default_rng(0)
    layout = Layout(50_000, 2, 10_000, TileStore, (4, 84), 4, 1, 420 if new_tiles else 65, longest_segment=10_000)
    replay, block = ReplayBuffer(layout, free_bytes=lambda: 0), next(random_blocks(0, 5000))
    for _ in range(8):
        pixels = rng.integers(256, size=(5000, 2, 4, 84) if new_tiles else (5000, 2, 1, 7), dtype=np.uint8)
        frame = pixels if new_tiles else pixels.repeat(4, axis=2).repeat(12, axis=3)
        replay.add(replay.encode(block._replace(frame=frame)))
    assert 0.7 * layout.reserved_bytes < replay.bytes_in_use <= layout.reserved_bytes


@pytest.mark.parametrize(("most", "is_split"), [(400_000, False), (100_000, True)])
def test_tables_that_are_packed_or_split_give_the_same_transitions(monkeypatch, most, is_split):
    monkeypatch.setattr(tables, "MOST_ELEMENTS", most)
    layout = dataclasses.replace(small_layout(), capacity=1000, block_steps=200, bytes_per_frame=1)
    replay, twin, blocks = ReplayBuffer(layout), Twin(layout), noise_blocks()
    for _ in range(3):
        twin.add(block := next(blocks))
        replay.add(replay.encode(block))
    variables = replay.frames._tiles.table.variables
    assert variables[0].dtype == tf.uint32 and (len(variables) > 1) == is_split
    assert_equal_to_twin(replay, twin)


def test_a_packed_and_split_table_works_under_xla_without_a_copy(monkeypatch):
    monkeypatch.setattr(tables, "MOST_ELEMENTS", 30_000)
    table, rows = tables.Table(5000, 48, tf.uint8, xla=True), np.array([0, 7, 9, 4999], np.int32)
    values = np.random.default_rng(0).integers(256, size=(4, 48), dtype=np.uint8)
    table.write(rows, values)
    read = tf.function(table.read, jit_compile=True)
    np.testing.assert_array_equal(read(rows.reshape(2, 2)), values.reshape(2, 2, 48))
    for function, arguments in (read, (rows,)), (table._write, (rows, values)):
        text = xla_inspection.compiled_text(function, arguments)
        assert "[5000,6]" in text and list(xla_inspection.faults(text, [(5000, 6)])) == []


@pytest.mark.parametrize("capacity", [10**7, 10**9])
@pytest.mark.parametrize("pool", ["_tiles", "_strips"])
def test_no_variable_reaches_two_to_the_31_elements(monkeypatch, capacity, pool):
    shapes = []
    monkeypatch.setattr(tables, "_uninitialised", lambda shape, dtype: shapes.append(shape))
    monkeypatch.setattr(tables.Table, "write", lambda *_: None)
    layout = Layout(capacity, 16, 400, TileStore, (84, 84), 4, 1, 1.1 * 702, 10**5)  # Solaris, the largest.
    pool = getattr(ReplayBuffer(layout).frames, pool)
    pool.table.rows = 0  # Nothing to copy.
    pool.reserve(layout.dictionary_bytes)
    assert max(rows * width for rows, width in shapes) < 2**31
    assert capacity > 10**7 or len(pool.table.variables) == 1  # At the thesis's size a read is one gather.


def test_a_store_that_cannot_grow_stops_and_names_the_setting():
    layout = dataclasses.replace(small_layout(), capacity=1000, block_steps=200, bytes_per_frame=1)
    replay = ReplayBuffer(layout, free_bytes=lambda: 0)
    with pytest.raises(RunError, match="replay_bytes_per_frame"):
        for block, _ in zip(noise_blocks(), range(5), strict=False):
            replay.add(replay.encode(block))


def test_memory_in_use_stops_growing_once_the_replay_is_full():
    replay, blocks, sizes = ReplayBuffer(small_layout()), random_blocks(0, 10), []
    for _ in range(60):
        replay.add(replay.encode(next(blocks)))
        sizes.append(replay.bytes_in_use)
    assert sizes[0] < max(sizes[:20]) == max(sizes[20:])


def assert_drawn_in_proportion(slots, weights):
    counts = np.bincount(slots, minlength=len(weights))
    assert counts[weights == 0].sum() == 0
    expected = weights[weights > 0] / weights.sum() * len(slots)
    assert scipy.stats.chisquare(counts[weights > 0], expected).pvalue > 0.001


@pytest.mark.parametrize("capacity", [5, 64, 65, 5000])
def test_draws_follow_the_priorities_and_repeated_slots_take_their_largest(capacity):
    rng = np.random.default_rng(capacity)
    tree, twin = SumTree(capacity), np.zeros(capacity)
    for _ in range(4):
        slots = rng.integers(capacity, size=200, dtype=np.int32)
        priorities = (rng.uniform(0.5, 5, 200) * (rng.random(200) < 0.8)).astype(np.float32)
        tree.write(tf.constant(slots), tf.constant(priorities))
        twin[slots] = 0
        np.maximum.at(twin, slots, priorities)
    np.testing.assert_array_equal(tree.read(tf.range(capacity)), twin)
    assert_drawn_in_proportion(tree.draw(tf.constant(rng.random((100_000, tree.depth), np.float32))).numpy(), twin)


def test_the_extreme_random_numbers_never_draw_an_empty_slot():
    tree = SumTree(5000)
    tree.write(tf.constant([70, 4100]), tf.constant([0.1, 0.7]))
    extremes = np.array([[0] * 3, [np.nextafter(np.float32(1), 0)] * 3, [1] * 3], np.float32)
    assert tree.draw(tf.constant(extremes)).numpy().tolist() == [70, 4100, 4100]


def test_a_trainers_two_draws_match_the_twins_priorities_and_uniform_weights():
    trainer = filled_trainer()
    replay, layout = trainer.replay, trainer.replay.layout
    for _ in range(12):
        trainer.learn()
        add_block(trainer)
    twin, blocks = Twin(layout), random_blocks(0, 16)
    while len(twin.steps) < replay.added:
        twin.add(next(blocks))
    is_drawable = np.isin(np.arange(layout.capacity), replay.slots(np.array(twin.drawable())))
    priorities = trainer.scheme.draws.tree.read(tf.range(layout.capacity)).numpy().astype(np.float64)
    assert np.array_equal(priorities > 0, is_drawable)
    assert priorities[is_drawable].std() > 0.01
    assert {priorities[number % layout.capacity] for number in twin.drawable() if twin.steps[number].first} == {1}

    rng = np.random.default_rng(0)
    assert_drawn_in_proportion(
        trainer.scheme.draws.draw(trainer.scheme.draws.random_numbers(rng, 50_000)).numpy(), priorities
    )
    assert_drawn_in_proportion(replay.draw_uniformly(rng, 50_000), is_drawable * 1.0)
