"""Data sets from play, against the environments themselves."""

import json
import shutil
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from support import DATA, TINY, TINY_TASK, collect, contents, train_on

import dopamine_cs
from dopamine_cs.base import files
from dopamine_cs.base.errors import UserError
from dopamine_cs.base.stopping import Stopped
from dopamine_cs.datasets import segments, writing
from dopamine_cs.environments.task import Task


@pytest.fixture(autouse=True)
def short_segments(monkeypatch):
    monkeypatch.setattr(segments, "_MOST_ROWS", 160)
    monkeypatch.setattr(Task, "largest_block", 20)
    monkeypatch.setattr("dopamine_cs.environments.gymnasium_tasks._LONGEST_BLOCK", 20)


def test_episodes_follow_the_tasks_own_dynamics_across_lanes_and_segments(tmp_path):
    data = collect(
        tmp_path / "data", "--game=CartPole-v1", "--steps=1003", "--gin_bindings=Runner.max_steps_per_episode=15"
    )
    episodes, env = list(data.episodes()), gymnasium.make("CartPole-v1").unwrapped
    assert sum(map(len, episodes)) == data.description.steps == 1003 and len(data.entries) > 3
    assert len(episodes) == data.description.episodes and {episode.terminated for episode in episodes} == {True, False}
    for episode in episodes:
        env.reset()
        env.state = episode.observations[0].astype(float)
        seen, rewards, terminated, *_ = zip(*map(env.step, episode.actions.tolist()), strict=True)
        np.testing.assert_allclose(np.array(seen)[:-1], episode.observations[1:], atol=1e-4)
        assert abs(episode.observations[0]).max() <= 0.05 and len(episode) <= 15
        assert terminated == (*[False] * (len(episode) - 1), episode.terminated) and rewards == tuple(episode.rewards)
        assert (episode.behaviour_probabilities == 0.5).all() and episode.final_observation is None


def test_atari_keeps_its_frames_and_unclipped_rewards(tmp_path, monkeypatch):
    played, add = [], segments.SegmentBuilder.add
    monkeypatch.setattr(segments.SegmentBuilder, "add", lambda self, rows: (played.append(rows), add(self, rows)))
    data = collect(tmp_path / "data", "--game=Asterix", "--steps=400", "--gin_bindings=Emulators.num_training=1")
    kept = np.concatenate([episode.observations for episode in data.episodes()])
    np.testing.assert_array_equal(kept, np.concatenate([rows.frames for rows in played]))
    assert max(episode.rewards.max() for episode in data.episodes()) == 50
    assert data.description.stored_bytes < kept.nbytes / 5


def test_an_agents_probabilities_are_those_of_its_epsilons(tmp_path):
    run = train_on("CartPole-v1", tmp_path / "run", "Runner.num_iterations=1", "Runner.evaluation_steps=0")
    data, agent = (
        collect(tmp_path / "data", f"--policy={run.path}", "--epsilon=0.2,1,0", "--steps=3000"),
        dopamine_cs.load(run.path),
    )
    greedy_shares = {0.2: [], 1: [], 0: []}
    for episode in data.episodes():
        greedy, epsilon = (
            agent.greedy_actions(episode.observations),
            round(2 * episode.behaviour_probabilities.min().item(), 3),
        )
        np.testing.assert_allclose(
            episode.behaviour_probabilities, epsilon / 2 + (1 - epsilon) * np.eye(2)[greedy], 1e-6
        )
        greedy_shares[epsilon] += list(greedy == episode.actions)
    assert {epsilon: np.mean(shares) for epsilon, shares in greedy_shares.items()} == pytest.approx(
        {0.2: 0.9, 1: 0.5, 0: 1}, abs=0.05
    )
    assert (
        data.description.behaviour_range == (0.2, 2) and data.description.protocol["Runner.max_steps_per_episode"] == 12
    )


def interrupted(monkeypatch, out, flags, after):
    """As by a kill, once that many files are written."""
    atomic, count = files.atomic, iter(range(after, -1, -1))

    def failing(path):
        if not next(count):
            raise Stopped
        return atomic(path)

    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(files, "atomic", failing)
        collect(out, *flags)


@pytest.mark.parametrize("flags", [("--game=CartPole-v1", f"--gin_files={TINY_TASK}"), (f"--gin_files={TINY}",)])
def test_it_continues_to_the_same_bytes(tmp_path, monkeypatch, flags):
    flags, out = (*flags, "--steps=700"), tmp_path / "data"
    collect(out, *flags)
    whole = contents(out)
    shutil.rmtree(out)
    for after in 1, 3, 4:
        interrupted(monkeypatch, out, flags, after)
    with pytest.raises(UserError, match="unfinished"):
        dopamine_cs.load_dataset(out)
    with pytest.raises(UserError, match="seed: 0 there, 1 now"):
        collect(out, *flags, "--seed=1")
    kept = (out / "segment_00000.npz").stat().st_mtime_ns
    collect(out, *flags)
    assert contents(out) == whole and (out / "segment_00000.npz").stat().st_mtime_ns == kept


def test_a_task_that_does_not_repeat_continues_with_new_episodes(tmp_path, monkeypatch, own_tasks):
    flags = ("--game=own_tasks:Noise-v0", "--steps=640", "--gin_bindings=Gymnasium.kwargs={'repeats': False}")
    interrupted(monkeypatch, tmp_path / "data", flags, after=2)
    episodes = list(collect(tmp_path / "data", *flags).episodes())
    assert sum(episode.final_observation is not None for episode in episodes) == 16
    assert all(len(episode) <= 7 and (episode.rewards == episode.actions).all() for episode in episodes)


def test_nothing_is_overwritten_and_what_cannot_fit_is_refused(tmp_path):
    flags = ("--game=CartPole-v1", "--steps=100")
    collect(tmp_path / "data", *flags)
    before = contents(tmp_path)
    collect(tmp_path / "data", *flags)
    for out, changed, cause in (
        ("data", "--steps=200", "steps: 100 there, 200 now"),
        ("", "--seed=0", "holds other files"),
        ("large", "--steps=1e12", r"--steps=\d+ would fit"),
        ("half", "--steps=0.5", "whole number"),
    ):
        with pytest.raises(UserError, match=cause):
            collect(tmp_path / out, *flags, changed)
    assert contents(tmp_path) == before and [path.name for path in tmp_path.iterdir()] == ["data"]


def test_any_changed_file_is_refused_by_name(tmp_path):
    data = collect(tmp_path / "data", "--game=CartPole-v1", "--steps=400")
    for path, content in contents(data.folder).items():
        for changed in content[:-1], content[:300] + bytes([content[300] ^ 1]) + content[301:]:
            path.write_bytes(changed)
            with pytest.raises(UserError, match=path.name):
                list(dopamine_cs.load_dataset(data.folder).episodes())
        path.write_bytes(content)
    manifest = files.read_sealed(data.folder / writing.MANIFEST)
    files.write_sealed(data.folder / writing.MANIFEST, manifest | {"format": 2})
    with pytest.raises(UserError, match="Upgrade"):
        dopamine_cs.load_dataset(data.folder)


def test_format_1_opens_whole_and_without_tensorflow():
    code = """
import dopamine_cs, hashlib, json, sys
def summary(e):
    arrays = e.observations, e.actions, e.rewards, e.behaviour_probabilities, e.final_observation
    return [e.terminated, *(a if a is None else hashlib.md5(a.tobytes()).hexdigest()[:8] for a in arrays)]
print(json.dumps([[summary(e) for e in dopamine_cs.load_dataset(f).episodes()] for f in sys.argv[1:]]))
assert "tensorflow" not in sys.modules
"""
    stored = DATA / "datasets_1"
    found = subprocess.check_output([sys.executable, "-c", code, stored / "played", stored / "converted"])
    assert json.loads(found) == json.loads((stored / "expected.json").read_text())
