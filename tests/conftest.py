"""What holds for every test."""

import shlex
import signal

import pytest

from margins._cli.main import main
from margins._native import fallback

fallback.allowance = 0.0  # so that a test runs the same code whether or not the cache is empty

# A run that a shell starts in the background ignores Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, checks its status, and returns (stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        try:
            found = main(shlex.split(line))
        except SystemExit as exit:
            found = exit.code
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed

    return run
