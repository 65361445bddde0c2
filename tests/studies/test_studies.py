"""The commands that study a saved agent."""

import json
import sys

import cv2
import numpy as np
import pytest
import scipy.stats
from support import contents, run_command, train

import dopamine_cs
from dopamine_cs import analyze, check_device, evaluate
from dopamine_cs.base import files
from dopamine_cs.base.errors import UserError
from dopamine_cs.learning import variables
from dopamine_cs.studies import extremes, off_policyness, video
from dopamine_cs.studies.discrimination import Discrimination
from dopamine_cs.training import walks
from dopamine_cs.training.assembly import fresh_model
from dopamine_cs.training.walks import Sample


@pytest.fixture(scope="module", params=[200, 0], ids=["averaged", "plain"])
def run(tmp_path_factory, request):
    settings = ["Runner.num_iterations = 1", f"CovariateShiftAgent.weight_averaging_period = {request.param}"]
    return train(tmp_path_factory.mktemp("run"), *settings, method="log_dcop.gin").path


once = pytest.mark.parametrize("run", [200], ids=["averaged"], indirect=True)


@pytest.fixture(scope="module")
def agent(run):
    return dopamine_cs.load(run)


@pytest.fixture
def call(run, monkeypatch):
    def call(command, *flags):
        before = contents(run)
        monkeypatch.setattr(sys, "argv", ["command", *map(str, flags)])
        command.main()
        assert contents(run) == before

    return call


def test_evaluate_scores_games_and_records_a_frame_per_step(call, run, tmp_path, capsys):
    call(evaluate, f"--base_dir={run}", "--episodes=2", f"--video={tmp_path / 'a game.mp4'}")
    assert "(2 episodes)" in capsys.readouterr().out
    assert cv2.VideoCapture(str(tmp_path / "a game.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 60
    with pytest.raises(UserError, match=r"must end in \.mp4"):
        call(evaluate, f"--base_dir={run}", "--video=game.txt")


@once
def test_recording_a_video_leaves_no_emulator_to_be_reported_as_leaked(run, tmp_path):
    done = run_command("evaluate", f"--base_dir={run}", "--episodes=1", f"--video={tmp_path / 'game.mp4'}")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_saved_agent_acts_on_any_averaged_weights_and_takes_ratios_from_the_online_ones(agent, run):
    state = files.read_tree(max((run / "checkpoints").glob("state_*.npz")))["trainer"]
    states = agent.sample_states(8)
    online, average = (fresh_model(agent.config.plan, 0) for _ in range(2))
    variables.write(online.variables, state["online"])
    variables.write(average.variables, state.get("average", state["online"]))
    differ = np.abs(online.q_values(states) - average.q_values(states)).max() > 1e-4
    assert differ == bool(agent.config.plan.settings.weight_averaging_period)
    np.testing.assert_allclose(agent.q_values(states), average.q_values(states), atol=1e-6)
    np.testing.assert_allclose(agent.ratio(states), online.ratio(states), atol=1e-6)


def test_the_colour_screen_shows_the_game_that_the_agent_plays(agent):
    screens, states, _ = zip(*video.game(agent, agent.config.task.filmed(), 0, 0.1), strict=True)
    grey = np.array([cv2.resize(s.mean(-1), (24, 24), interpolation=cv2.INTER_AREA)[21].ravel() for s in screens])
    seen = np.array([state[0, 21, :, -1] for state in states], float)  # The paddle's row.
    assert np.corrcoef((grey - grey.mean(0)).ravel(), (seen - seen.mean(0)).ravel())[0, 1] > 0.95


def test_the_extremes_equal_those_of_a_full_sort():
    states = np.random.default_rng(0).integers(300, size=(1000, 1))
    lowest, highest = extremes.extremes((np.sin(batch[:, 0]), batch) for batch in np.split(states, 20))
    ranked = sorted(set(states[:, 0]), key=np.sin)
    assert [state[0] for _, state in lowest] == ranked[:16]
    assert [state[0] for _, state in highest] == ranked[::-1][:16]


def test_the_auc_equals_mann_whitneys_and_a_true_ratio_lies_on_the_diagonal():
    rng = np.random.default_rng(0)
    positive, negative = (np.exp(rng.normal(mean, 1, (50, 400, 1)).round(1) - 0.5) for mean in (1, 0))
    weights = rng.integers(1, 3, 400)
    test = Discrimination([Sample(x, weights) for x in positive], [Sample(x, np.ones(400)) for x in negative], 0)
    repeated = positive.repeat(weights, axis=1).ravel()
    wins = scipy.stats.mannwhitneyu(repeated, negative.ravel()).statistic
    assert test.auc() == pytest.approx(wins / repeated.size / negative.size)
    assert 0.001 < test.resampled_aucs(rng).std() < 0.005
    np.testing.assert_allclose(*test.by_decile(), rtol=0.15)


def test_walks_in_the_emulator_have_geometric_weights_and_end_at_the_time_limit(agent):
    emulators = agent.config.task.environments(2, 1, pausable=True)
    random_play, from_steps, from_starts = walks.collect(emulators, agent, 0.5, 0.9, 4, np.random.default_rng(0), False)
    assert all(game.scores[:, walks.STEP].tolist() == list(range(60)) for game in random_play + from_starts)
    assert all(game.scores[0, walks.RATIO] == 1 for game in random_play + from_starts)
    for group, first_weight in (from_steps, 0.1), (from_starts, 0.9):
        for scores, weights, episodes, _ in group:
            assert scores[-1, walks.STEP] == 59
            assert weights / episodes == pytest.approx(first_weight * 0.9 ** np.arange(len(scores)))


@pytest.mark.parametrize(("target_epsilon", "afresh"), [(0.1, True), (0.5, False)])
def test_only_the_ratio_head_is_retrained_and_it_starts_afresh_if_the_support_changes(agent, target_epsilon, afresh):
    training = off_policyness.HeadTraining(agent, target_epsilon, 200, seed=1)
    model = training.trainer.learner.online

    def changed():
        return {name for name, v in model.variables.items() if not np.array_equal(v, agent.model.variables[name])}

    assert any(changed()) == afresh
    training.collector.start()
    training.train(80, 0.5)
    assert changed() == {f"ratio_{layer}/{name}" for layer in ("hidden", "output") for name in ("kernel", "bias")}


@pytest.mark.parametrize(
    ("study", "flags", "key", "length"),
    [
        ("extremes", ["--states=200"], "highest", 16),
        ("validity", ["--episodes=4", "--classifier_updates=0"], "auc_interval", 2),
        ("off_policyness", ["--on_policy_frames=320", "--off_policy_frames=160", "--epsilons=1"], "by_epsilon", 1),
    ],
)
@once
def test_each_study_writes_its_numbers_and_figures(call, run, tmp_path, study, flags, key, length):
    call(analyze, study, f"--base_dir={run}", f"--out={tmp_path}", *flags)
    assert len(json.loads((tmp_path / f"{study}.json").read_text())[key]) == length
    assert {file.suffix for file in tmp_path.iterdir()} == {".json", ".png", ".pdf"}


@once
def test_the_device_check_compares_saves_and_estimates(call, run, capsys):
    call(check_device, f"--gin_files={run / 'config.gin'}")
    printed = capsys.readouterr().out
    assert "agrees with the CPU's" in printed and "restores the networks" in printed and "hours" in printed
