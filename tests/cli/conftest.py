import pytest

from compsearch_jax.cli.main import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run `compsearch` in an empty folder, check its status, and return what it printed."""
    monkeypatch.chdir(tmp_path)

    def command(arguments, *more, status=0):
        with pytest.raises(SystemExit) as ending:
            main([*arguments.split(), *more])
        output = capsys.readouterr()
        assert ending.value.code == status, output.err
        return output

    return command
