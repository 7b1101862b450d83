import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

import compsearch_jax as cs

ROOT = Path(__file__).parents[1]
ORDER = ["numerics", "models", "beliefs", "search", "judgments", "host", "simulation"]
ORDER += ["embedding", "analysis", "learning", "collection", "files", "sweeps", "plots", "studies"]
ORDER += ["live", "cli"]


def run_python(code, folder=None):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_folder_imports_only_from_those_above_it():
    edges = set()
    for path in (ROOT / "compsearch_jax").glob("*/**/*.py"):
        folder = path.relative_to(ROOT).parts[1]
        if path.match("judgments/frames.py"):  # A data frame is read as a file is.
            folder = "files"
        if path.match("numerics/checkpoint.py"):  # It hands `checkpoint=` to the code that writes.
            folder = "files"
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"relative import in {path}"
                used = re.findall(r"compsearch_jax\.(\w+)", ast.unparse(node))
                edges |= {(folder, other) for other in used}
    assert ("cli", "simulation") in edges
    assert [edge for edge in edges if ORDER.index(edge[0]) < ORDER.index(edge[1])] == []


def test_importing_the_package_or_the_command_loads_no_heavy_library():
    modules = run_python("import sys, compsearch_jax.cli.main; print(*sys.modules)").split()
    assert not {"jax", "numpy", "matplotlib"} & set(modules)


def test_the_public_names_change_no_setting_and_start_no_device():
    code = """
import sys, jax, jax._src.xla_bridge as bridge
before = dict(jax.config.values)
from compsearch_jax import *
print(before.items() <= jax.config.values.items(), bridge.backends_are_initialized())
print("matplotlib" in sys.modules)
"""
    assert run_python(code).split() == ["True", "False", "False"]


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="Probitt"):
        cs.Probitt  # noqa: B018
