import ast
import graphlib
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


def imports():
    """For each module, those of ours that it imports: anywhere, and for types alone too."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path
        for path in (ROOT / "compsearch_jax").glob("*/**/*.py")
    }
    found = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                found[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"relative import in {path}"
                found[name] |= {node.module, *(f"{node.module}.{one.name}" for one in node.names)}
    return {name: used & paths.keys() for name, used in found.items()}


def test_a_folder_imports_only_from_those_above_it():
    def place(module):
        return ORDER.index(module.split(".")[1])

    edges = [(name, other) for name, used in imports().items() for other in used]
    assert ("compsearch_jax.cli.simulate", "compsearch_jax.sweeps.settings") in edges
    assert [(name, other) for name, other in edges if place(name) < place(other)] == []


def test_no_files_import_each_other_in_a_circle():
    graph = imports()
    assert sorted(graphlib.TopologicalSorter(graph).static_order()) == sorted(graph)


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
