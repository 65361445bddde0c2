"""What a run learns from: its own play, or a data set."""

import abc
from collections.abc import Iterator
from typing import Any

import numpy as np

from dopamine_cs.agent import CovariateShiftAgent
from dopamine_cs.base import files, seeding
from dopamine_cs.base.stopping import StopRequest
from dopamine_cs.config.loading import Config
from dopamine_cs.config.plan import Plan
from dopamine_cs.datasets.reading import Dataset
from dopamine_cs.datasets.segments import Segment
from dopamine_cs.environments import policies
from dopamine_cs.environments.collector import Collector
from dopamine_cs.environments.task import Episode
from dopamine_cs.hardware import devices, memory
from dopamine_cs.hardware.compiling import compiled
from dopamine_cs.replay.buffer import ReplayBuffer
from dopamine_cs.runs.folder import RunFolder
from dopamine_cs.runs.progress import say
from dopamine_cs.training import assembly, loop, stored
from dopamine_cs.training.cloning import ClonedBehaviour
from dopamine_cs.training.sources import Play

RARE = 0.05  # Of a uniform policy's probability.
_PROBED_ROWS, _PROBE_BATCH = 2048, 256


class Experience(abc.ABC):
    agent: CovariateShiftAgent
    source: loop.Source
    plan: Plan  # The configuration's, with anything that only the data could tell.

    def start(self) -> None:  # noqa: B027
        """Of a new run."""

    def snapshot(self) -> dict[str, Any]:
        return {}

    def restore(self, snapshot: dict[str, Any]) -> None:  # noqa: B027
        pass

    @abc.abstractmethod
    def take_iteration(self) -> tuple[int, list[Episode], dict[str, Any]]:
        """The steps learned from so far, the games finished since the last call, and metrics of its own."""


class OwnPlay(Experience):
    def __init__(self, config: Config, folder: RunFolder, stop: StopRequest):
        plan, seed, self._game, self._stop = config.plan, config.runner.seed, config.game, stop
        threads = config.emulators.num_threads or devices.usable_cores()
        self.plan, self.agent = plan, CovariateShiftAgent(None, plan.task.num_actions, seed=seed, plan=plan)
        self.collector = Collector(plan.task, plan.layout.lanes, threads, seed, plan.fixed.reseed_steps)
        self.source = Play(self.collector, self.agent.behaviour, plan.schedule.block_steps, seed)

    def start(self) -> None:
        self.collector.start()

    def snapshot(self) -> dict[str, Any]:
        return {"collector": self.collector.snapshot()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        if not self.collector.restore(snapshot["collector"], self._stop.raise_if_made):
            say(
                f"{self._game} does not repeat from its seed, so its episodes are cut where the run stopped, "
                "and new ones begin. From here the data differs from that of an undisturbed run."
            )

    def take_iteration(self) -> tuple[int, list[Episode], dict[str, Any]]:
        episodes, self.collector.episodes = self.collector.episodes, []
        return self.agent.steps, episodes, {}


class StoredPlay(Experience):
    def __init__(self, config: Config, folder: RunFolder, stop: StopRequest):
        plan, seed, xla = config.plan, config.runner.seed, memory.on_gpu()
        replay, self._filled = filled_replay(config, stop)
        data, self._cloned = config.origin.data, None
        assert data
        self._steps = min(len(self._filled.first), data.steps)
        if config.dataset.estimate_behaviour or (data.behaviour == "unknown" and _needs_behaviour(plan)):
            self._cloned = self._clone(config, replay, folder, stop)
            plan = plan.under_behaviour(tuple(self._cloned.report["range"]))
        behaviour = self._cloned.probabilities if self._cloned else None
        trainer = assembly.build_trainer(plan, seed, xla, replay=replay, behaviour=behaviour)
        self.plan, self.source = plan, stored.NoNewSteps()
        self.agent = CovariateShiftAgent(None, plan.task.num_actions, seed=seed, plan=plan, trainer=trainer)
        self._probed_behaviour = self._filled.probe_behaviour
        if behaviour:
            self._probed_behaviour = self._over_the_probe(compiled(behaviour, xla))

    def take_iteration(self) -> tuple[int, list[Episode], dict[str, Any]]:
        settings, mu = self.plan.settings, self._probed_behaviour
        metrics: dict[str, Any] = {"passes": self.agent.trainer.updates * settings.batch_size / self._steps}
        metrics["rare_action_share"] = None
        if mu is not None:
            is_greedy = self._over_the_probe(self.agent.predictor.greedy_actions)[:, None] == np.arange(mu.shape[1])
            pi = policies.probability(is_greedy, settings.quotient_epsilon, mu.shape[1])
            metrics["rare_action_share"] = float((pi * (mu * mu.shape[1] < RARE)).sum(axis=1).mean())
        if self._cloned:
            metrics |= {f"cloning_{name}": self._cloned.report[name] for name in ("loss", "baseline_loss")}
        return self._steps, [], metrics

    def _over_the_probe(self, function: Any) -> np.ndarray:
        probe, states = self._filled.probe, self.agent.trainer.programs.states
        batches = np.resize(probe, (-(-len(probe) // _PROBE_BATCH), _PROBE_BATCH))
        return np.concatenate([function(states(slots)) for slots in batches])[: len(probe)]

    def _clone(self, config: Config, replay: ReplayBuffer, folder: RunFolder, stop: StopRequest) -> ClonedBehaviour:
        """The fit is kept, and would come out the same if it were lost."""
        cloned = ClonedBehaviour(config.plan, config.dataset.behaviour_floor, config.runner.seed)
        try:
            cloned.restore(files.read_tree(folder.behaviour_file))
        except files.DamagedFile:
            say("Estimating the behaviour policy by cloning.")
            cloned.fit(replay, self._filled.first, config.dataset.cloning_updates, memory.on_gpu(), stop.raise_if_made)
            files.write_tree(folder.behaviour_file, cloned.snapshot())
        say(
            "On held-out episodes the estimated behaviour has a cross-entropy of {loss:.3f}, against "
            "{baseline_loss:.3f} for the actions' frequencies alone.".format(**cloned.report)
        )
        return cloned


def _needs_behaviour(plan: Plan) -> bool:
    model = plan.create_ratio_model()
    return model is not None and (model.needs_behaviour or plan.settings.priority_corrects_actions)


def filled_replay(config: Config, stop: StopRequest) -> tuple[ReplayBuffer, stored.Filled]:
    dataset, replay = Dataset(str(config.dataset.path)), assembly.build_replay(config.plan, memory.on_gpu())
    data = dataset.description
    rows = min(config.dataset.steps or data.rows, data.rows)
    replay.frames.reserve_for([entry["bytes"] for entry in dataset.entries[: -(-rows // data.segment_rows)]])
    probe = np.sort(seeding.generator(0, "probe").integers(rows, size=_PROBED_ROWS))

    def segments() -> Iterator[Segment]:
        for segment in dataset.segments(rows):
            stop.raise_if_made()
            yield segment

    return replay, stored.fill(replay, segments(), rows, config.task.clips_rewards, probe)
