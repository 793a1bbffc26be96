import json

import pytest

from latentia.cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Run a command line in an empty folder. Gives the exit status, the output and the errors."""
    monkeypatch.chdir(tmp_path)

    def command(*words):
        try:
            status = main([*map(str, words)])
        except SystemExit as stop:
            status = stop.code
        return status, *capfd.readouterr()

    return command


@pytest.fixture
def facts(run):
    def command(*words):
        status, out, err = run(*words, "--json")
        assert status == 0, err
        found = json.loads(out)
        assert {"n_rows", "n_components", "log_likelihood", "converged", "columns"} <= set(found)
        return found

    return command
