"""A run knows the user's code, and never executes its own copy unasked."""

import shutil
import sys

import gin
import pytest
from support import DATA, TINY, contents, tiny_config
from sweep_support import TINY as TINY_FLAG

import dopamine_cs
from dopamine_cs.base.errors import UserError
from dopamine_cs.base.stopping import StopRequest
from dopamine_cs.config import sources
from dopamine_cs.environments import baselines
from dopamine_cs.hardware.devices import Device
from dopamine_cs.learning.diagnostics import TAKEN_NAMES
from dopamine_cs.runs import configuring, lifecycle
from dopamine_cs.runs.folder import RunFolder

MODEL = """\
import gin
import tensorflow as tf

from dopamine_cs.learning.ratio_base import RatioModel


@gin.configurable
class OwnRatio(RatioModel):
    def __init__(self, problem, weight=1.0):
        super().__init__(problem)

    def ratio(self, outputs):
        from own_lib import constants

        return 0 * outputs[:, 0] + constants.RATIO

    def loss(self, batch):
        return tf.square(batch.arrival[:, 0]), {"eval_average_return": batch.rho, "value_loss": -1.0, "seed": 7.0}
"""
ONE_ITERATION = "Runner.num_iterations = 1"


def write_method(folder, ratio=2, name="mine"):
    (folder / "own_lib").mkdir(parents=True, exist_ok=True)
    (folder / "own_lib/__init__.py").touch()
    (folder / "own_lib/constants.py").write_text(f"RATIO = {ratio}\n")
    (folder / "own_model.py").write_text(MODEL)
    gin_file = folder / f"{name}.gin"
    gin_file.write_text("include 'base.gin'\nimport own_model\nCovariateShiftAgent.ratio_model = @OwnRatio\n")
    return gin_file


def train(files, run, *bindings, **options):
    loaded = configuring.load(files, bindings, run_dir=run, **options)
    lifecycle.train(loaded, run, Device(False, "CPU"), StopRequest())
    return RunFolder(run)


def ratio_of(run, **options):
    agent = dopamine_cs.load(run, **options)
    return float(agent.ratio(agent.sample_states(1))[0])


def digest_of(gin_file):
    return configuring.load([gin_file]).origin.code


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("own")
    return train([write_method(root / "exp"), TINY], root / "run", ONE_ITERATION)


@pytest.fixture
def exp(trained):
    folder = trained.path.with_name("exp")
    yield folder
    write_method(folder)


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained.path, tmp_path / "run")


def test_a_models_metrics_cannot_take_the_names_of_the_runs(trained):
    (row,) = trained.rows()
    ((score, _),) = trained.checkpoints.verified(1)["summary"]["history"][0]["eval_episodes"]
    assert row["eval_average_return"] == score != row["model_eval_average_return"]
    assert row["value_loss"] > 0 > row["model_value_loss"]
    (table_row,) = dopamine_cs.load_runs(trained.path).to_dict("records")
    assert (table_row["seed"], table_row["model_seed"]) == (0, 7)
    assert {name for name in table_row if not name.startswith(("model_", "ratio_clipped"))} <= TAKEN_NAMES


def test_the_run_keeps_every_module_and_reports_its_method_digest_and_version(trained, exp):
    kept = sources.read_copy(trained.stored_code)
    assert kept == sources.read_copy(exp) and len(kept) == 3
    (row,) = dopamine_cs.load_runs(trained.path).itertuples()
    assert (row.method, row.code, row.version) == ("mine", digest_of(exp / "mine.gin"), dopamine_cs.__version__)


def test_comments_and_layout_do_not_count_but_any_module_does(tmp_path):
    gin_file = write_method(tmp_path)
    original = digest_of(gin_file)
    restyled = '"""Mine."""\n# A note.\n' + MODEL.replace('"', "'").replace("(problem)", "(\n  problem,\n)")
    (tmp_path / "own_model.py").write_bytes(b"\xef\xbb\xbf" + restyled.replace("\n", "\r\n").encode())
    assert digest_of(gin_file) == original
    assert digest_of(write_method(tmp_path, ratio=3)) != original
    assert "own_model" not in sys.modules and not gin.config._REGISTRY.matching_selectors("OwnRatio")


def test_a_helper_found_through_sys_path_counts(tmp_path):
    (tmp_path / "far").mkdir()
    gin_file = write_method(tmp_path / "exp")
    (tmp_path / "exp/own_model.py").write_text(
        f"import sys\nsys.path.append({str(tmp_path / 'far')!r})\nimport far_helper\n{MODEL}"
    )
    digests = set()
    for value in 1, 2:
        (tmp_path / "far/far_helper.py").write_text(f"X = {value}")
        digests.add(digest_of(gin_file))
    assert len(digests) == 2


def test_an_installed_package_with_a_model_counts_and_a_library_does_not(tmp_path, monkeypatch):
    write_method(tmp_path / "site-packages")
    (tmp_path / "site-packages/installed_model.py").write_text(MODEL.replace("OwnRatio", "InstalledRatio"))
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    loaded = configuring.load(["dcop.gin"], ["import installed_model", "import numpy"])
    assert list(loaded.code.sources) == ["installed_model.py"]


def test_load_takes_the_module_beside_the_gin_file_and_not_a_stale_one(run, tmp_path, monkeypatch):
    monkeypatch.chdir(write_method(tmp_path / "stale", ratio=5).parent)
    monkeypatch.syspath_prepend(tmp_path / "stale")
    from own_lib import constants  # As a notebook may have.

    try:
        assert ratio_of(run) == 2
        assert sys.modules["own_lib.constants"] is constants
    finally:
        del sys.modules["own_lib"], sys.modules["own_lib.constants"]


def test_an_edited_model_is_refused_and_the_kept_copy_runs_on_request(run, exp):
    gin_file, before = write_method(exp, ratio=3), contents(run)
    longer = "Runner.num_iterations = 2"
    for attempt in (
        lambda: dopamine_cs.load(run),
        lambda: train([gin_file, TINY], run, longer),
        lambda: train([run / "config.gin"], run, longer),
    ):
        with pytest.raises(UserError, match=r"differs in own_lib/constants\.py\..*--use_stored_code"):
            attempt()
    assert ratio_of(run, use_stored_code=True) == 2 and contents(run) == before
    (exp / "own_model.py").write_text("broken(")
    with pytest.raises(UserError, match=r"own_model.*--use_stored_code"):
        train([gin_file, TINY], run, longer)
    assert train([gin_file, TINY], run, longer, use_stored_code=True).rows()[1]["ratio_mean"] == pytest.approx(2, 0.1)


def test_a_moved_project_is_found_in_the_working_folder(run, exp, tmp_path, monkeypatch):
    write_method(exp, ratio=3)
    monkeypatch.chdir(write_method(tmp_path / "moved").parent)
    assert ratio_of(run) == 2


@pytest.mark.parametrize("inside", [".", "stored_code"])
def test_no_code_in_a_runs_folder_is_executed_unasked(run, exp, tmp_path, monkeypatch, inside):
    (exp / "own_model.py").unlink()
    (run / inside / "own_model.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n{MODEL}")
    (run / "config.gin").write_text((run / "config.gin").read_text().replace(str(exp), str(run / inside)))
    monkeypatch.chdir(run / inside)
    monkeypatch.syspath_prepend(run / inside)
    for attempt in lambda: dopamine_cs.load(run), lambda: train([run / "config.gin"], tmp_path / "new"):
        with pytest.raises(UserError, match=r"cannot import own_model.*--use_stored_code"):
            attempt()
    if inside == "stored_code":
        with pytest.raises(UserError, match="was changed"):
            dopamine_cs.load(run, use_stored_code=True)
    assert not (tmp_path / "ran").exists()


def test_a_report_tells_runs_apart_by_code_and_not_by_version(trained, tmp_path):
    text, digest = trained.config_file.read_text(), trained.origin().code
    for seed, (old, new) in enumerate([("", ""), (dopamine_cs.__version__, "9.9"), (digest, "f" * 16)]):
        copy = shutil.copytree(trained.path, tmp_path / str(seed))
        (copy / "config.gin").write_text(text.replace(old, new).replace("seed = 0", f"seed = {seed}"))
    assert list(dopamine_cs.load_runs(tmp_path)["group"]) == [f"mine, code={digest[:8]}"] * 2 + ["mine, code=ffffffff"]


def test_code_can_be_mended_until_the_run_has_saved_something(run, exp):
    for name in "checkpoints", "logs":
        shutil.rmtree(run / name)
    (run / "metrics.jsonl").write_text("")
    gin_file, folder = write_method(exp, ratio=3), RunFolder(run)
    mended = configuring.load([gin_file, TINY], [ONE_ITERATION])
    folder.require_compatible(mended)
    folder.write_config(mended, "CPU")
    assert folder.origin().code == digest_of(gin_file) == sources.digest(sources.read_copy(folder.stored_code))


def test_a_run_with_no_digest_continues_with_any_code_and_gains_none(tmp_path):
    folder = RunFolder(shutil.copytree(DATA / "format_1", tmp_path / "run"))
    (tmp_path / "old_helper.py").write_text("X = 1")
    (tmp_path / "mine.gin").write_text(f"include '{folder.config_file}'\nimport old_helper")
    loaded = configuring.load([tmp_path / "mine.gin"], ["Runner.num_iterations = 3"])
    folder.require_compatible(loaded)
    folder.write_config(loaded, "CPU")
    assert (folder.origin().code, folder.origin().version) == ("unrecorded", "0.1.0")
    with pytest.raises(UserError, match="kept no copy"):
        dopamine_cs.load(folder.path, use_stored_code=True)


def test_a_sweep_keeps_two_modules_of_one_name_apart_and_the_report_uses_its_names(sweeper, tmp_path, monkeypatch):
    monkeypatch.chdir(write_method(tmp_path / "stale", ratio=5).parent)
    files = [write_method(tmp_path / name, ratio, name) for name, ratio in (("a", 2), ("b", 3))]
    flags = [f"--methods={files[0]},{files[1]}", TINY_FLAG, "--gin_bindings", ONE_ITERATION]
    assert sweeper(*flags, "--methods=uncorrected", "--vary=OwnRatio.weight=[1, 2]", "--dry_run") == 0
    assert [name.partition("_")[0] for name in sweeper.listed()] == ["a", "a", "b", "b", "uncorrected"]
    baselines.of(tiny_config().task, 0.1, 1)  # Fills the cache, from fewer games than a command plays.
    sweeper.train_for_real()
    assert sweeper(*flags) == 0
    table = dopamine_cs.load_runs(sweeper.base_dir)
    assert list(table["run"]) == ["a_Breakout_seed0", "b_Breakout_seed0"] and list(table["group"]) == ["a", "b"]
    assert list(table["ratio_mean"]) == pytest.approx([2, 3], rel=0.05)

    write_method(tmp_path / "a", 4, "a")
    assert sweeper(*flags) == 2 and "--use_stored_code" in sweeper.output
    assert sweeper(f"--methods={files[0]}", *flags[1:], "--seeds=0,1", "--use_stored_code") == 0
    assert RunFolder(sweeper.base_dir / "a_Breakout_seed1").rows()[0]["ratio_mean"] == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize(
    ("first", "bindings", "name"),
    [([], [], "mine"), (["log_dcop.gin"], [], "mine"), ([], ["CovariateShiftAgent.ratio_model = @LogRatio"], "mine")],
)
def test_train_and_sweep_give_a_method_the_same_name(sweeper, tmp_path, first, bindings, name):
    files = [*first, str(write_method(tmp_path)), str(TINY)]
    assert configuring.load(files, bindings).origin.method == name
    assert sweeper("--gin_files", *files, "--gin_bindings", "Runner.seed = 0", *bindings, "--dry_run") == 0
    assert sweeper.listed() == [f"{name}_Breakout_seed0"]


@pytest.mark.parametrize("name", ['"by_name"', '"by_" + "name"'])
def test_a_module_imported_by_name_counts_or_is_refused(tmp_path, name):
    gin_file = write_method(tmp_path)
    (tmp_path / "by_name.py").write_text("X = 1")
    call = f"__init__(problem)\n        importlib.import_module({name})"
    (tmp_path / "own_model.py").write_text("import importlib\n" + MODEL.replace("__init__(problem)", call))
    if "+" in name:
        with pytest.raises(UserError, match="Add the line 'import by_name'"):
            digest_of(gin_file)
        gin_file.write_text(gin_file.read_text() + "import by_name")
    assert "by_name.py" in configuring.load([gin_file]).code.sources


def test_a_users_class_goes_before_a_shipped_one_of_its_name(tmp_path):
    gin_file = write_method(tmp_path)
    for file in gin_file, tmp_path / "own_model.py":
        file.write_text(file.read_text().replace("OwnRatio", "LogRatio"))
    for files in [gin_file], ["log_dcop.gin", tmp_path / "after.gin"]:
        (tmp_path / "after.gin").write_text("import own_model\nCovariateShiftAgent.ratio_model = @LogRatio")
        loaded = configuring.load(files, ["LogRatio.weight = 3"])
        chosen = loaded.plan.settings.ratio_model
        assert (chosen.cls.__module__, chosen.settings) == ("own_model", {"weight": 3})
        assert "LogRatio is your own" in loaded.notes[0]
