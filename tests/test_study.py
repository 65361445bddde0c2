"""The study's plan, its runner, and its page against the stored tables."""

import itertools
import pathlib
import random

import gymnasium
import pytest
import study
from study_plan import PARTS, TRIALS
from support import call

import dopamine_cs
from dopamine_cs.base.errors import UserError
from dopamine_cs.config.user_code import UserCode
from dopamine_cs.runs import configuring

ROOT = pathlib.Path(__file__).parents[1]


def test_the_sweeps_cover_each_missing_run_once():
    rng = random.Random(0)
    whole = list(itertools.product("abc", "GH", range(3)))
    assert len(list(study._grids(whole))) == 1
    for cells in (rng.sample(whole, rng.randrange(len(whole))) for _ in range(50)):
        assert sorted(cell for grid in study._grids(cells) for cell in itertools.product(*grid)) == sorted(cells)


@pytest.mark.parametrize("name", ["exploration", "minatar", "small", "atari"])
def test_the_plan_has_the_settings_that_the_stored_runs_had(tmp_path, name):
    work, part = study.Work(name, tmp_path, ROOT / "docs/results"), PARTS[name]
    stored = [run for run in work._stored() if run.name.startswith(f"{name}/")]
    assert len(stored) + len(work.missing([], [])) == len(part.arms) * len(part.games) * len(part.seeds)
    for arm in part.arms:
        values = configuring.load([work._write_settings(arm)], game=part.games[0]).values
        numbers = {key: value for key, value in values.items() if isinstance(value, int | float)}
        for run in (run for run in stored if run.own_name == arm):
            assert all(run.settings[key] == numbers[key] for key in numbers.keys() & run.settings.keys())
    assert len({(run.game, run.seed, run.data, run.length) for run in stored}) == len(
        {(r.game, r.seed) for r in stored}
    )


def test_a_dry_run_counts_the_chosen_runs_and_refuses_what_a_real_one_would(tmp_path, capsys):
    call(study, tmp_path, "--dry_run", "--games=Breakout", "--seeds=0", f"--tables={ROOT / 'docs/results'}")
    counts = [line.partition(" lacks ")[2] for line in capsys.readouterr().out.splitlines()]
    assert counts == [f"0 of the {count} runs asked for." for count in (0, 0, 0, 3)]
    for tables in tmp_path / "mistyped", ROOT / "docs/results/runs.csv":
        with pytest.raises(UserError, match="not a folder"):
            call(study, tmp_path, "--dry_run", f"--tables={tables}")
    with pytest.raises(SystemExit):
        call(study, tmp_path, "--dry_run", "--lancher=slurm")
    assert "--lancher" in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_a_module_that_replaces_a_task_of_gymnasiums_is_warned_of(tmp_path, monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "CartPole-v1", gymnasium.registry["CartPole-v1"])
    (tmp_path / "clashing.py").write_text("import gymnasium\ngymnasium.register('CartPole-v1', 'other:Task')")
    with pytest.warns(UserWarning, match="Overriding environment CartPole-v1"):
        UserCode().load({"clashing": [str(tmp_path)]})


def test_configs_that_share_a_users_task_load_without_a_warning(recwarn):
    for method in "uncorrected.gin", "poisson.gin":
        configuring.load([method, ROOT / "scripts/aliased.gin"])
    assert not [warning for warning in recwarn if "Overriding" in str(warning.message)]


def test_each_arm_had_five_trials_on_another_seed_and_takes_its_best():
    table = dopamine_cs.load_runs(ROOT / "docs/results/exploration.csv").query("iteration == 3")
    scores = table.pivot(index="method", columns="game", values="eval_average_return")
    random_play = [0.453, 0.437, 4.34]
    means = ((scores - random_play) / [high - low for high, low in zip((17, 10, 45), random_play, strict=True)]).mean(
        axis=1, skipna=False
    )
    page = (ROOT / "docs/study.md").read_text("utf-8")
    assert set(table.seed) == {100} and all(f"{mean:.2f}" in page for mean in means)
    for kind, trials in means.groupby(lambda trial: trial[:-2]):
        assert trials.count() == 5
        assert PARTS["minatar"].arms[kind.replace("correction", "best")] == TRIALS[trials.idxmax()]


def test_the_controls_runs_end_as_its_page_says():
    table = dopamine_cs.load_runs(ROOT / "docs/results/runs.csv").query("iteration == 3")
    scores = table[table.run.str.startswith("control/")].groupby("method")["eval_average_return"].agg(list)
    expected = dict.fromkeys(["uncorrected", "auxiliary"], 0.3) | dict.fromkeys(["log_dcop", "poisson", "oracle"], 1.3)
    assert scores.to_dict() == {method: pytest.approx([score] * 5) for method, score in expected.items()}
