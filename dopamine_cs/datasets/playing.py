"""The rows of an epsilon-greedy policy's own play."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dopamine_cs.base import seeding
from dopamine_cs.config import descriptions
from dopamine_cs.config.descriptions import Description
from dopamine_cs.config.loading import TaskConfig
from dopamine_cs.config.plan import round_up
from dopamine_cs.datasets import segments
from dopamine_cs.datasets.segments import CUT, FINAL, TERMINAL, Rows
from dopamine_cs.environments import policies
from dopamine_cs.environments.collector import Collector
from dopamine_cs.hardware import devices

_RESEED_STEPS = 8_000
_BLOCKS_AT_ONCE = 4  # Of a run's. Teams of emulators wait for each other only at the end.


@dataclasses.dataclass(frozen=True)
class Player:
    """As it stands, one that plays at random."""

    name: str = "random"
    epsilons: tuple[float, ...] = (1.0,)  # They are dealt out among the lanes.
    greedy_actions: Callable[[np.ndarray], np.ndarray] = len  # type: ignore[assignment]
    source: dict[str, Any] = dataclasses.field(default_factory=dict)


class Playing:
    def __init__(self, config: TaskConfig, player: Player, steps: int, seed: int, check_stop: Callable[[], None]):
        task = dataclasses.replace(config.task, clips_rewards=False)
        lanes = round_up(config.emulators.num_training, len(player.epsilons))
        self._player, self._seed, self._check_stop, self.expected_rows = player, seed, check_stop, steps
        self._epsilons = np.resize(player.epsilons, lanes)
        self._block = round_up(_BLOCKS_AT_ONCE * task.largest_block, lanes)
        self._collector = Collector(
            task, lanes, config.emulators.num_threads or devices.usable_cores(), seed, _RESEED_STEPS
        )
        frame = task.frame_shape, task.frame_dtype, bool(task.tiled_bytes)
        self.description = Description(
            {"name": f"{player.name}, {steps:,} steps", "steps": steps, "epsilons": player.epsilons, "lanes": lanes},
            seed,
            player.source,
            descriptions.protocol_of(config.values),
            task.num_actions,
            *frame,
            lanes,
            segments.rows_per_segment(*frame, self._block),
            behaviour="all",
        )

    def snapshot(self) -> Any:
        return self._collector.snapshot()

    def rows(self, start: int, state: Any) -> Iterator[Rows]:
        if state is None:
            self._collector.start()
        has_lost_its_games = state is not None and not self._collector.restore(state, self._check_stop)
        for step in range(start, self.expected_rows, self._block):
            count = min(self._block, self.expected_rows - step)
            rows = self._play(step, -(-count // len(self._epsilons)))
            if has_lost_its_games and step == start:  # The collector has closed them with a tick of no actions.
                rows.ends[: len(self._epsilons)] = FINAL
            yield rows.part(0, count)

    def _play(self, step: int, ticks: int) -> Rows:
        epsilons, collector, num_actions = self._epsilons, self._collector, self.description.num_actions
        rng, greedy = seeding.generator(self._seed, "collection", step), list[np.ndarray]()

        def behave() -> tuple[np.ndarray, np.ndarray]:
            best = policies.preferred(lambda lanes: self._player.greedy_actions(collector.states(lanes)), epsilons)
            greedy.append(best)
            return policies.choose_actions(best.__getitem__, epsilons, num_actions, best >= 0, rng), epsilons

        block = collector.collect(ticks, behave, blind=bool((epsilons == 1).all()))
        collector.episodes.clear()
        best = np.array([np.full(len(epsilons), -1)] * (ticks - len(greedy)) + greedy)
        mu = policies.probability(best[..., None] == np.arange(num_actions), epsilons[:, None], num_actions)
        columns = block.frame, block.first, block.action, block.reward, block.terminal * TERMINAL + block.cut * CUT, mu
        return Rows(*(column.reshape(-1, *column.shape[2:]) for column in columns))
