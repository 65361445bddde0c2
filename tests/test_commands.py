"""The commands as users start them."""

import importlib.metadata
import os
import pathlib
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from support import TINY, run_command, tiny_config

from dopamine_cs.base.errors import UserError
from dopamine_cs.environments import baselines
from dopamine_cs.hardware import cuda, devices

ROOT = pathlib.Path(__file__).parents[1]
COMMANDS = [path.stem for path in (ROOT / "dopamine_cs").glob("*.py") if "cli.run(" in path.read_text()]


def test_training_from_another_folder_prints_plain_lines_and_no_library_noise(tmp_path):
    baselines.of(tiny_config(game="Pong").task, 0.1, 1)  # Fills the cache, from fewer games than a command plays.
    result = run_command("train", "--gin_files", "log_dcop.gin", TINY, "--game=ALE/Pong-v5", "--seed=2", cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert "Device: CPU" in result.stdout and "sticky actions 0.25" in result.stdout
    assert "Iteration 2: 720 steps, 80 updates, score" in result.stdout and "\r" not in result.stdout
    assert "Random play:" in result.stdout
    plot = tmp_path / result.stdout.splitlines()[-1].removeprefix("Plot: ")
    assert plot == tmp_path / "runs/log_dcop_tiny_Pong_seed2/scores.png"
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_a_dry_run_prints_the_config_and_memory_and_writes_nothing(tmp_path):
    result = run_command("train", "--gin_files=configs/log_dcop.gin", "--base_dir=run", "--dry_run", cwd=tmp_path)
    assert result.returncode == 0
    assert "CovariateShiftAgent.replay_capacity = 10000000" in result.stdout
    assert "the replay takes 2.8 GB" in result.stdout
    assert list(tmp_path.iterdir()) == []


def test_a_refusal_is_one_message_with_status_2_and_nothing_written(tmp_path):
    too_large = ["CovariateShiftAgent.replay_capacity=1e9", "CovariateShiftAgent.replay_bytes_per_frame=20000"]
    result = run_command("train", "--gin_files=log_dcop.gin", "--gin_bindings", *too_large, cwd=tmp_path)
    assert result.returncode == 2
    assert result.stderr.startswith("Error: A replay of") and result.stderr.endswith("would fit.\n")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", COMMANDS)
def test_help_imports_nothing_slow(name):
    result = run_command(name, "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0 and f"dopamine_cs.{name}" in result.stdout
    assert not any(library in result.stderr for library in ("tensorflow", "pandas", "matplotlib", "scipy"))


def test_a_gpu_that_tensorflow_cannot_use_stops_the_command(tmp_path, monkeypatch):
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho 0\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setattr(cuda, "missing_libraries", lambda: ["libcudnn.so.9"])
    with pytest.raises(UserError, match="TensorFlow cannot use it") as caught:
        devices.select("auto")
    assert "scripts/setup.sh --gpu" in str(caught.value)
    assert re.search(r"\n  TensorFlow: .*(cuda|CUDA)", str(caught.value))
    assert not devices.select("cpu").is_gpu


def test_asking_for_a_gpu_never_falls_back_to_the_cpu(monkeypatch):
    monkeypatch.setattr(cuda, "tensorflows_reason", lambda: " The reason.")
    with pytest.raises(UserError, match=r"no NVIDIA GPU is visible.*The reason"):
        devices.select("gpu")


@pytest.mark.parametrize(
    ("card", "capability", "cudnn", "cause"),
    [
        ("K80", (3, 7), "9.10.2.21", "built for 6.0"),
        ("P100", (6, 0), "9.10.2.21", None),
        ("V100", (7, 0), "9.10.2.21", None),
        ("V100", (7, 0), "9.11.0.98", "cuDNN 9.11.0.98 has dropped"),
        ("H100", (9, 0), "9.29.0.40", None),
    ],
)
def test_a_card_that_cannot_be_served_is_named_with_the_cause(tmp_path, monkeypatch, card, capability, cudnn, cause):
    tf, details = devices.import_libraries(), {"device_name": card, "compute_capability": capability}
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: [card])
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: details)
    (package := tmp_path / f"nvidia_cudnn_cu12-{cudnn}.dist-info").mkdir()
    (package / "METADATA").write_text(f"Name: nvidia-cudnn-cu12\nVersion: {cudnn}\n")
    monkeypatch.syspath_prepend(tmp_path)
    if cause:
        with pytest.raises(UserError, match=f"{card}.*{cause}"):
            devices.select("auto")
    else:
        assert card in devices.select("auto").description


def test_every_cuda_library_is_pinned_to_a_version_that_tensorflow_accepts():
    pins = dict(re.findall(r"^(nvidia\S+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE))
    wanted = [Requirement(line) for line in importlib.metadata.requires("tensorflow") if line.startswith("nvidia")]
    assert wanted and all(pins[each.name] in each.specifier for each in wanted)
    assert pins["nvidia-cudnn-cu12"] == "9.10.2.21"


def test_the_wheel_holds_every_data_file_and_refuses_platforms_that_cannot_work(tmp_path):
    source = tmp_path / "source"
    for name in ("dopamine_cs", "configs"):
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    expected = {f"dopamine_cs/configs/{path.name}" for path in (ROOT / "configs").iterdir()}
    expected |= {str(p.relative_to(source)) for p in (source / "dopamine_cs").rglob("*") if p.is_file()}
    wheel = zipfile.ZipFile(next((source / "dist").iterdir()))
    assert expected <= set(wheel.namelist())

    (metadata,) = importlib.metadata.distributions(path=[wheel.filename])
    assert list(SpecifierSet(metadata.metadata["Requires-Python"]).filter(["3.11", "3.13", "3.14"])) == ["3.11", "3.13"]
    (impossible,) = (Requirement(line) for line in metadata.requires if "no.cuda.on.arm" in line)
    for machine, extra, refused in ("aarch64", "gpu", True), ("aarch64", "dev", False), ("x86_64", "gpu", False):
        assert impossible.marker.evaluate({"platform_machine": machine, "extra": extra}) == refused
