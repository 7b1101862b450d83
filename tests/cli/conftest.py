import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import jax
import pytest

from compsearch_jax.cli.main import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run `compsearch` in an empty folder, check its status, and return what it printed."""
    monkeypatch.chdir(tmp_path)
    # `serve` sets these for its process. Left in place, they would reach later tests.
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    dispatch = jax.config.values["jax_cpu_enable_async_dispatch"]

    def command(arguments, *more, status=0):
        with pytest.raises(SystemExit) as ending:
            main([*arguments.split(), *more])
        output = capsys.readouterr()
        assert ending.value.code == status, output.err
        return output

    yield command
    jax.config.update("jax_cpu_enable_async_dispatch", dispatch)


@pytest.fixture(scope="session")
def cache_home(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def launch(tmp_path, cache_home):
    """Start `compsearch` as a process of its own on the CPU. All such share their compiled code."""
    started = []

    def launch(arguments, *, saves_every=None, **variables):
        program = [Path(sys.executable).with_name("compsearch")]
        if saves_every is not None:
            code = "from compsearch_jax.cli import main\n"
            code += "from compsearch_jax.host import checkpoints\n"
            code += f"checkpoints._SECONDS = {saves_every}\nmain.main()"
            program = [sys.executable, "-c", code]
        usual = {"JAX_PLATFORMS": "cpu", "JAX_ENABLE_COMPILATION_CACHE": "true"}
        usual["XDG_CACHE_HOME"] = str(cache_home)
        process = subprocess.Popen(
            [*program, *arguments.split()],
            cwd=tmp_path,
            env={k: v for k, v in os.environ.items() if "proxy" not in k.lower()}
            | usual
            | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        return process

    yield launch
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def finish():
    """Wait for a process, check its status, and return its output and its errors."""

    def finish(process, status=0):
        out, err = process.communicate(timeout=280)
        assert process.returncode == status, err
        return out, err

    return finish


@pytest.fixture
def serve(launch):
    def serve(arguments):
        server = launch(f"serve {arguments}")
        line = server.stdout.readline()
        assert line, server.stderr.read()
        address = re.search(r"http://127\.0\.0\.1:\d+/", line)[0]
        httpx.get(address, trust_env=False, timeout=60).raise_for_status()
        return server, address

    return serve
