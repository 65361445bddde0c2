"""The emulators against Dopamine's own environment."""

import numpy as np
import pytest

from dopamine_cs.base import seeding
from dopamine_cs.base.dopamine_compat import atari_lib
from dopamine_cs.base.errors import UserError
from dopamine_cs.environments import games, policies
from dopamine_cs.environments.collector import Collector
from dopamine_cs.environments.emulators import AtariTask, Protocol
from dopamine_cs.environments.evaluation import evaluate, expected_steps
from dopamine_cs.environments.task import Episode, Outcome
from dopamine_cs.replay.buffer import ReplayBuffer
from dopamine_cs.replay.layout import Layout
from dopamine_cs.replay.tile_store import TileStore


@pytest.mark.parametrize(("game", "on_life_loss"), [("Breakout", False), ("Breakout", True), ("Seaquest", False)])
def test_frames_and_rewards_equal_those_of_dopamines_preprocessing(game, on_life_loss):
    theirs = atari_lib.create_atari_environment(game)
    theirs.environment.unwrapped.ale.setInt("random_seed", 7)  # Gymnasium's own seeding would hash the 7.
    theirs.environment.unwrapped.load_game()
    ours = AtariTask.of(Protocol(games.rom_id(game), terminal_on_life_loss=on_life_loss)).environments(1, 1)
    ours.reseed({0: 7})
    frame, rng, terminals = theirs.reset(), np.random.default_rng(0), 0
    for _ in range(700):
        assert np.array_equal(ours.frame[0], frame[..., 0])
        action = rng.integers(ours.num_actions, size=1)
        lives = theirs.environment.unwrapped.ale.lives()
        frame, reward, terminal, _ = theirs.step(action[0])
        # Dopamine's own option also cuts the frame skip short, which the vector emulator cannot.
        terminal |= on_life_loss and theirs.environment.unwrapped.ale.lives() < lives
        outcome = ours.step(action)
        assert (outcome.reward[0], outcome.terminal[0]) == (reward, terminal)
        terminals += terminal
        if theirs.game_over:
            frame = theirs.reset()
    assert terminals > 0


def play(played, ticks, seed=0, blind=True):
    rng, lanes = np.random.default_rng(seed), len(played.snapshot()["actions"])
    return played.collect(ticks, lambda: (rng.integers(4, size=lanes), np.full(lanes, 0.25)), blind)


def started_collector(seed=0, lanes=3, threads=2, limit=27_000, reseed_steps=8000):
    played = Collector(
        AtariTask.of(Protocol("breakout", max_steps_per_episode=limit)), lanes, threads, seed, reseed_steps
    )
    played.start()
    return played


def assert_same_steps(left, right):
    for mine, yours in zip(left, right, strict=True):
        np.testing.assert_array_equal(mine, yours)


def test_neither_threads_nor_running_ahead_changes_anything():
    assert_same_steps(play(started_collector(threads=1), 200, blind=False), play(started_collector(threads=3), 200))


def test_different_seeds_share_no_episode_even_under_the_same_actions():
    actions = np.random.default_rng(0).integers(4, size=100)
    episodes = set()
    for seed in range(3):
        played, upcoming = started_collector(seed), iter(actions)
        frames = played.collect(100, lambda: (np.full(3, next(upcoming)), np.ones(3))).frame  # noqa: B023
        episodes |= {frames[:, lane].tobytes() for lane in range(3)}
    assert len(episodes) == 9
    assert len({seeding.integer(seed, "emulator", lane, 0) for seed in range(50) for lane in range(16)}) == 800


def test_the_time_limit_cuts_an_episode_without_making_it_terminal():
    played = started_collector(lanes=1, limit=20)
    steps = play(played, 45)
    assert np.flatnonzero(steps.cut).tolist() == [19, 39]
    assert np.flatnonzero(steps.first).tolist() == [0, 20, 40]
    assert not steps.terminal.any()
    assert [episode.length for episode in played.episodes] == [20, 20]


def test_decoded_stacks_equal_the_emulators_across_resets_and_eviction():
    played, replay = started_collector(limit=50), ReplayBuffer(Layout(150, 3, 3, TileStore, (84, 84), 4, 1, 300, 10**5))
    stacks = []
    for tick in range(190):
        stacks.extend(played.states(np.arange(3)))
        replay.add(replay.encode(play(played, 1, seed=tick)))
    numbers = np.arange(replay.added - 141, replay.added)
    np.testing.assert_array_equal(replay.states(replay.slots(numbers)), np.array(stacks)[numbers])


def test_restored_emulators_go_on_as_the_originals_after_reseeds():
    original = started_collector(reseed_steps=100)
    play(original, 330)
    snapshot = original.snapshot()
    assert len({len(actions) for actions in snapshot["actions"]}) == 3
    restored = Collector(AtariTask.of(Protocol("breakout")), 3, 1, 0, 100)
    restored.restore(snapshot)
    assert np.array_equal(restored.states(np.arange(3)), original.states(np.arange(3)))
    assert_same_steps(play(restored, 250), play(original, 250))
    assert restored.episodes == original.episodes


class FixedLengthGames:
    lanes, num_actions, lengths = 3, 2, np.array([2, 5, 40])

    def reseed(self, seeds):
        self.age = np.zeros(3, int)

    def step(self, actions, active):
        self.age += active
        ended = np.flatnonzero(self.age == self.lengths)
        self.age[ended] = 0
        return Outcome(None, None, None, {lane: Episode(0.0, self.lengths[lane]) for lane in ended})


def test_evaluation_finishes_and_scores_every_episode_that_it_starts():
    episodes = evaluate(FixedLengthGames(), None, 1.0, np.random.default_rng(0), min_steps=17)
    assert sorted(episode.length for episode in episodes) == [2, 2, 2, 5, 5, 40]
    episodes = evaluate(FixedLengthGames(), None, 1.0, np.random.default_rng(0), max_episodes=4)
    assert sorted(episode.length for episode in episodes) == [2, 2, 5, 40]


@pytest.mark.parametrize(("lengths", "least"), [([270], 1250), ([3, 8, 60], 1250), ([3, 200], 100)])
def test_the_expected_length_of_an_evaluation_is_that_of_real_ones(lengths, least):
    rng = np.random.default_rng(1)

    class DrawnGames:
        lanes, num_actions = 16, 2

        def reseed(self, seeds):
            self.length, self.age = rng.choice(lengths, 16), np.zeros(16, int)

        def step(self, actions, active):
            self.age += active
            ended = {lane: Episode(0.0, self.age[lane]) for lane in np.flatnonzero(self.age == self.length)}
            self.length[list(ended)], self.age[list(ended)] = rng.choice(lengths, len(ended)), 0
            return Outcome(None, None, None, ended)

    real = [sum(e.length for e in evaluate(DrawnGames(), None, 1.0, rng, min_steps=least)) for _ in range(30)]
    assert expected_steps(lengths, 16, least) == pytest.approx(np.mean(real), rel=0.06)
    assert np.mean(real) > 1.2 * least


def test_the_stored_behaviour_probability_is_how_often_the_action_is_taken():
    epsilons = np.repeat([1.0, 0.4, 0.1], 30_000)
    actions, mu = policies.behave(lambda lanes: np.full(len(lanes), 2), epsilons, 4, np.random.default_rng(0))
    for epsilon in set(epsilons):
        for action in range(4):
            chosen = (epsilons == epsilon) & (actions == action)
            np.testing.assert_allclose(mu[chosen], chosen.sum() / 30_000, atol=0.01)


@pytest.mark.parametrize(
    "name", ["MsPacman", "ms_pacman", "mspacman", "ALE/MsPacman-v5", "MsPacmanNoFrameskip-v4", " Ms. Pac-Man"]
)
def test_games_are_accepted_as_people_write_them(name):
    assert games.canonical_name(name) == "MsPacman"


@pytest.mark.parametrize(
    ("name", "message"), [("Sequest", "Did you mean Seaquest?"), ("Combat", "does not support Combat"), ("", "Unknown")]
)
def test_games_that_cannot_be_played_are_refused(name, message):
    with pytest.raises(UserError, match=message):
        games.canonical_name(name)


def test_the_standard_set_has_57_playable_games():
    assert len({games.rom_id(game) for game in games.atari57()}) == 57


def test_an_action_out_of_range_raises_where_the_library_would_hang():
    with pytest.raises(ValueError, match="Actions must lie in"):
        AtariTask.of(Protocol("breakout")).environments(1, 1).step(np.array([4]))
