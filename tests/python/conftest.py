"""Fixtures that the Python tests share."""

import os
import subprocess
import sys
import textwrap

import pytest

import memyard


@pytest.fixture(params=["cpu", "cuda", "opencl"])
def device(request):
    try:
        return memyard.Device(request.param)
    except LookupError as absence:
        pytest.skip(str(absence))


@pytest.fixture
def run_python():
    """Runs a new interpreter, checks its exit status, and returns the finished process."""

    def run(*arguments, status=0, **environment):
        command = [sys.executable, "-X", "faulthandler", *(textwrap.dedent(str(each)) for each in arguments)]
        result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    return run
