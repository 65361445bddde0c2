"""Input is read as it was meant, or refused with its place and cause."""

import pathlib
import re

import gin
import pytest
from support import DATA

from dopamine_cs.base import cli
from dopamine_cs.base.errors import UserError
from dopamine_cs.config import gin_reader
from dopamine_cs.hardware import memory
from dopamine_cs.runs import configuring

CLEAN = "include 'log_dcop.gin'\n# Pour Bernárdez\nCovariateShiftAgent.gamma = 0.5\nRunner.num_iterations = 1000000\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def refusal(*arguments, **options):
    with pytest.raises(UserError) as caught:
        configuring.load(*arguments, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \t\n\n").rstrip(),
        CLEAN.replace("1000000", "1e6"),
        CLEAN.replace("1000000", "1_000_000"),
        CLEAN.replace("'log", "'configs/log"),
        CLEAN.replace("= 0.5", "= %discount\ndiscount = 0.5"),
        CLEAN.replace("Agent.gamma", "Agent:\n  gamma"),
        CLEAN.replace("Runner", "run_experiment.Runner"),
        CLEAN + "CovariateShiftAgent.optimizer = @Adam()\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_settings(tmp_path, variant):
    clean = configuring.load([write(tmp_path / "clean.gin", CLEAN)])
    assert (clean.plan.settings.gamma, clean.runner.num_iterations) == (0.5, 10**6)
    assert configuring.load([write(tmp_path / "mes réglages" / "a b.gin", variant)]).text() == clean.text()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("Runner.num_iterations = 2.5", "must be a whole number"),
        ("Runner.num_iterations = True", "must be a whole number"),
        ("Runner.num_iterations = 1,000", "takes no commas"),
        ("Runner.num_iterations = 0", "at least 1"),
        ("Runner.num_iterations = [1,", "never closed"),
        ("Runner.num_iterations 5", "Name.parameter = value"),
        ("Runner.num_iterations\u00a0= 5", "U+00A0"),
        ("CovariateShiftAgent.double_q = 'False'", "True or False, without quotes"),
        ("CovariateShiftAgent.double_q = true", "write True, not true"),
        ("CovariateShiftAgent.gamma = 1.5", "at most 1"),
        ("CovariateShiftAgent.learning_rate = 1e999", "must be a number"),
        ("CovariateShiftAgent.gama = 0.9", "Did you mean gamma?"),
        ("CovariateShiftAgnet.gamma = 0.9", "Did you mean CovariateShiftAgent?"),
        ("CovariateShiftAgent.symmetric_exponent = 4", "LogRatio.symmetric_exponent"),
        ("CovariateShiftAgent.replay_scheme = 'priority'", "one of 'ratio', 'uniform', 'prioritized'"),
        ("CovariateShiftAgent.ratio_model = @LogRaito", "Did you mean LogRatio?"),
        ("CovariateShiftAgent.ratio_model = @Adam", "is a RatioModel"),
        ("CovariateShiftAgent.ratio_model = 'LogRatio'", "@Name"),
        ("create_atari_environment.game_name = Pong", "text needs quotes"),
        ("create_atari_environment.game_name = \u2018Pong\u2019", "curly quotes"),
        ("create_atari_environment.game_name = 'Pnog'", "Did you mean Pong?"),
        ("create_atari_environment.game_name = 'Joust'", "does not support Joust"),
        ("trian/CovariateShiftAgent.gamma = 0.9", "scope 'trian'"),
        ("gamma = 0.9", "macro that nothing uses"),
        ("CovariateShiftAgent.gamma = %discount", "%discount is not defined"),
        ("QRDQN.kappa = 0", "no setting selects @QRDQN"),
        ("create_runner.schedule = 'continuous_train'", "nothing named create_runner"),
        ("RainbowAgent.gamma = 0.9", "replace with CovariateShiftAgent.gamma = 0.9"),
        ("include 'smal.gin'", "Did you mean small.gin?"),
        ("include 'mine.gin'", "cycle: mine.gin -> mine.gin"),
        ("import no_such_module", "cannot import no_such_module"),
        ("CovariateShiftAgent.ratio_model = None", "needs a ratio_model"),
        ("CovariateShiftAgent.replay_capacity = 5000", "must be at least min_replay_history"),
        ("CovariateShiftAgent.epsilon_train = 0", "must be above 0 with a ratio model"),
        ("CovariateShiftAgent.epsilon_train = [1, 0.5, 0.1]", "cannot share 16 emulators"),
        ("CovariateShiftAgent.epsilon_decay_period = 1000", "has no effect"),
        ("C51.vmin = 20", "must be below C51.vmax"),
        ("LogRatio.ratio_min = 2", "must start below 1"),
    ],
)
def test_a_mistake_is_refused_with_its_file_line_and_cause(tmp_path, line, cause):
    file = write(tmp_path / "mine.gin", f"include 'log_dcop.gin'\n\n{line}\n")
    message = refusal([file])
    assert f"{file}, line 3" in message
    assert cause in message
    assert "In call to" not in message


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_other_encodings_are_refused_by_name(tmp_path, encoding):
    assert "Save the file as UTF-8" in refusal([write(tmp_path / "a.gin", CLEAN.encode(encoding))])


def test_all_mistaken_values_are_reported_at_once():
    message = refusal(["log_dcop.gin"], ["Runner.seed = -1", "Adam.epsilon = 'small'"])
    assert "--gin_bindings: Runner.seed" in message and "--gin_bindings: Adam.epsilon" in message


def test_includes_resolve_beside_the_file_before_the_shipped_ones_and_home_is_expanded(tmp_path, monkeypatch):
    write(tmp_path / "study" / "small.gin", "Runner.seed = 7")
    write(tmp_path / "study" / "main.gin", "include 'dcop.gin'\ninclude 'small.gin'")
    write(tmp_path / "small.gin", "Runner.seed = 8")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    values = configuring.load(["~/study/main.gin"]).values
    assert (values["Runner.seed"], repr(values["CovariateShiftAgent.ratio_model"])) == (7, "@DCOPRatio")


def test_a_missing_or_empty_file_is_refused(tmp_path):
    assert "saved badly.gin is empty" in refusal([write(tmp_path / "saved badly.gin", "")])
    assert "there is no file 'logdcop.gin'. Did you mean log_dcop.gin?" in refusal(["logdcop.gin"])


def test_files_in_an_order_that_would_undo_one_are_refused():
    assert "would be undone by base.gin" in refusal(["small.gin", "log_dcop.gin"])


def test_a_flag_overrides_a_file_but_may_not_contradict_a_binding():
    assert configuring.load(["demo.gin"], game="pong", seed=3).game == "Pong"
    assert "--seed gives 3, but --gin_bindings gives 4" in refusal(["demo.gin"], ["Runner.seed=4"], seed=3)


def test_a_gym_id_names_only_the_game_and_a_note_says_so():
    loaded = configuring.load(["log_dcop.gin"], game="PongNoFrameskip-v4")
    assert loaded.task.protocol.sticky_actions
    assert "names the game only" in loaded.notes[0]


@pytest.mark.parametrize(
    "flags",
    [["--gin_files=a.gin,b.gin"], ["--gin_files", "a.gin", "b.gin"], ["--gin_files=a.gin", "--gin_files=b.gin"]],
)
def test_several_files_can_be_given_in_any_usual_way(flags):
    parser = cli.parser("train", None)
    cli.add_gin_flags(parser)
    assert parser.parse_args(flags).gin_files == ["a.gin", "b.gin"]


def test_input_past_the_limits_is_refused(tmp_path):
    assert "larger than the limit" in refusal([write(tmp_path / "big.gin", "#" * (gin_reader.MAX_CHARACTERS + 1))])
    for depth in range(40):
        write(tmp_path / f"{depth}.gin", f"include '{depth + 1}.gin'\n" * 2)
    write(tmp_path / "40.gin", "#" * 100)
    assert "nested more than 32 deep" in refusal([tmp_path / "0.gin"])
    assert "larger than the limit" in refusal([tmp_path / "10.gin"])


def test_dopamines_rainbow_config_gets_one_message_whose_edits_make_it_run(tmp_path):
    lines = (DATA / "dopamine_rainbow_bindings.gin").read_text().splitlines()
    edits = re.findall(
        r"line (\d+): \S+ (?:replace with (.*)|delete)", refusal([DATA / "dopamine_rainbow_bindings.gin"])
    )
    for number, replacement in edits:
        lines[int(number) - 1] = replacement
    edited = configuring.load([write(tmp_path / "edited.gin", "\n".join(lines))])
    agent = edited.plan.settings
    assert (agent.ratio_model, agent.replay_scheme, agent.update_horizon) == (None, "prioritized", 3)
    assert (agent.learning_rate, edited.values["Adam.epsilon"], agent.replay_capacity) == (6.25e-5, 1.5e-4, 10**6)


def test_the_recorded_config_holds_rounded_values_and_reads_back_the_same(tmp_path):
    loaded = configuring.load(["tempered.gin", "qr_dqn.gin"], ["Runner.training_steps = 1001"], "ms_pacman", seed=5)
    assert loaded.runner.training_steps == 1008
    assert "Runner.training_steps is rounded up to 1,008" in loaded.notes[0]
    again = configuring.load([write(tmp_path / "config.gin", loaded.text())])
    assert (again.text(), again.plan) == (loaded.text(), loaded.plan)


def test_the_defaults_in_the_code_are_the_thesis_settings():
    assert configuring.load([]).values == configuring.load(["log_dcop.gin"]).values


def test_loading_neither_sees_nor_changes_the_callers_gin_bindings():
    gin.bind_parameter("CovariateShiftAgent.double_q", True)
    assert not configuring.load(["log_dcop.gin"]).plan.settings.double_q
    assert gin.query_parameter("CovariateShiftAgent.double_q")


@pytest.mark.parametrize(("limit", "gpu"), [(2.6e9, False), (3e9, False), (4.5e9, False), (4.5e9, True), (8e9, True)])
def test_a_replay_that_cannot_fit_is_refused_with_a_capacity_that_does(limit, gpu):
    with pytest.raises(UserError, match="but the job has") as caught:
        memory.require_fit(configuring.load(["log_dcop.gin"]).plan.layout, limit, "the job", gpu)
    advice = re.search(r"CovariateShiftAgent.replay_capacity = \d+", str(caught.value))[0]
    assert 0.98 * limit < memory.needed_bytes(configuring.load(["log_dcop.gin"], [advice]).plan.layout, gpu) <= limit


def test_a_gpu_has_its_own_figure_and_the_largest_game_fits_a_16_gb_card(monkeypatch):
    seaquest, solaris = (configuring.load(["log_dcop.gin"], game=game).plan.layout for game in ("Seaquest", "Solaris"))
    assert memory.needed_bytes(seaquest) == pytest.approx(5.4e9, rel=0.02)
    monkeypatch.setattr(memory, "on_gpu", lambda: True)
    monkeypatch.setattr(memory, "host_limit", lambda: 4e9)
    assert memory.needed_bytes(seaquest) == pytest.approx(8 * 2**30, rel=0.02)
    monkeypatch.setattr(memory, "gpu_free_bytes", lambda: 7e9)
    with pytest.raises(UserError, match=r"the GPU has 7\.0 GB"):
        memory.require_fit_here(seaquest)
    monkeypatch.setattr(memory, "gpu_free_bytes", lambda: 16_000 * 2**20)
    memory.require_fit_here(solaris)


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/job/step", {"job/memory.max": "3000", "job/step/memory.max": "max"}),
        (
            "5:cpu:/\n4:memory:/job",
            {"memory/memory.limit_in_bytes": "9000", "memory/job/memory.limit_in_bytes": "3000"},
        ),
    ],
)
def test_the_tightest_control_group_limit_counts(tmp_path, membership, limits):
    write(tmp_path / "proc/self/cgroup", membership)
    for name, limit in limits.items():
        write(tmp_path / "sys/fs/cgroup" / name, limit + "\n")
    assert memory.cgroup_limit(tmp_path) == 3000


def test_the_reference_page_names_every_setting():
    page = (pathlib.Path(__file__).parents[2] / "docs/configuration.md").read_text()
    methods = ["log_dcop", "cop_td", "quantile", "tempered"]
    loads = [configuring.load([f"{name}.gin", "small.gin", "qr_dqn.gin"]) for name in methods] + [configuring.load([])]
    assert [name for load in loads for name in load.values if f"`{name.split('.')[1]}`" not in page] == []
