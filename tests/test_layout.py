"""The folders, the direction of imports between them, and the names that the docs show."""

import ast
import pathlib
import pkgutil
import re
import subprocess
import sys

import pytest

ROOT = pathlib.Path(__file__).parents[1]
PACKAGE = ROOT / "dopamine_cs"
# The page for developers lists the folders in the order in which they may import each other.
ORDER = re.findall(r"^\| `(\w+)(?:/|\.py)` \|", (ROOT / "docs/developing.md").read_text(), re.MULTILINE)
NEVER = {
    "learning": ("dopamine_cs.replay", "gin"),
    **dict.fromkeys(
        ["training", "replay"],
        ("dopamine.", "gin", "argparse", "pathlib", "dopamine_cs.base.files", "dopamine_cs.base.dopamine_compat"),
    ),
    **dict.fromkeys(["runs", "studies", "sweeps", "reports", "environments", "agent"], ("gin.",)),
}


def imports_of(room):
    for path in [*PACKAGE.glob(f"{room}/*.py"), *PACKAGE.glob(f"{room}.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.name, f"{module}{alias.name}.") for alias in node.names)


def test_the_root_holds_only_the_entry_the_agent_and_the_commands():
    others = {path.stem for path in PACKAGE.glob("*.py") if "cli.run(" not in path.read_text()}
    assert others == {"__init__", "agent"}
    assert {path.parent.name for path in PACKAGE.glob("*/*.py")} | {"agent"} == set(ORDER)


@pytest.mark.parametrize("room", ORDER)
def test_imports_point_down(room):
    allowed = {*ORDER[ORDER.index(room) :], ""}
    for file, name in imports_of(room):
        assert not name.startswith("dopamine_cs.") or name.split(".")[1] in allowed, (file, name)
        assert not name.startswith(NEVER.get(room, ())), (file, name)


def test_reports_and_theory_need_no_tensorflow():
    modules = [
        f"dopamine_cs.{p.parent.name}.{p.stem}" for r in ("reports", "theory") for p in PACKAGE.glob(f"{r}/*.py")
    ]
    code = f"import sys, {', '.join(modules)}; sys.exit('tensorflow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    "name",
    [
        "agent.CovariateShiftAgent",
        "learning.ratio_base.RatioModel",
        "learning.categorical_ratios.CategoricalRatio",
        "environments.finite_mdps.grid",
        "theory.shift.Shift",
        "sweeps.slurm_job.run",
        "sweeps.process.Command",
        "load",
        "load_runs",
    ],
)
def test_a_published_name_stays_where_it_is(name):
    found = pkgutil.resolve_name(f"dopamine_cs.{name}")
    assert f"{found.__module__}.{found.__name__}" == f"dopamine_cs.{name}"
