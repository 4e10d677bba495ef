"""Help, bad usage, and the manual and completion that must agree with them."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from command import CHAIN, MEMYARD, ROOT, memyard

COMMANDS = ["plan", "check", "run", "replay", "devices"]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_a_terminal_and_the_manuals_have_its_options(command):
    text = memyard(command, "--help").stdout
    assert "Examples:\n" in text and f"  {command} " in memyard("--help").stdout
    assert max(map(len, text.splitlines())) <= 80
    for manual in ("cli/memyard.1", "docs/command.md"):
        content = (ROOT / manual).read_text().replace(r"\-", "-")
        assert [option for option in re.findall(r"--[a-z-]+", text) if option not in content] == []


def test_version():
    assert re.fullmatch(r"memyard \d+\.\d+\.\d+\n", memyard("--version").stdout)


BAD_USAGE = {
    "": "Usage: memyard COMMAND",
    "plot": 'unknown command "plot"',
    "plan": "FILE is missing",
    "plan a b": 'unexpected argument "b"',
    "devices a": 'unexpected argument "a"',
    "plan - --fast": "unknown option --fast",
    "check - -o x": "unknown option -o",
    "plan - --capacity": "--capacity needs a value",
    "plan - --capacity 0": "--capacity (0) must be at least 1: for no limit, leave the option out",
    "replay - --limit 0": "--limit (0) must be at least 1: for no limit, leave the option out",
    "plan - --alignment 0": "--alignment (0) must be at least 1.",
    "plan - --capacity=-1K": "is negative",
    "plan - --capacity 12Q": "is not a size",
    "plan - --capacity 1,000": "is not a size",
    "plan - --capacity 1.5": "is not a whole number",
    "plan - --capacity 8E": "is too large",
    "plan - --effort 0": "must be from 1",
    "plan - --threads 4294967296": "must be from 1",
    "plan - --time-limit nan": "is not a number of seconds",
    "plan - --strategy callback": "must be default, greedy, no-reuse or bins",
    "plan - --memory :1K": "must look like",
    "plan - --memory a --memory a": "repeats a name",
    "plan - --memory a --capacity 1K": "--capacity cannot go with --memory",
}


@pytest.mark.parametrize("arguments, message", BAD_USAGE.items())
def test_bad_usage_is_explained(arguments, message):
    result = memyard(*arguments.split(), text=CHAIN, status=2)
    assert message in result.stderr
    assert result.stdout == ""


def test_a_file_name_may_look_like_an_option():
    Path("--json").write_text(CHAIN)
    assert memyard("plan", "--", "--json").stdout.startswith("--json: 3 buffers\n")


COMPLETIONS = {
    "memyard r": ["run", "replay"],
    "memyard plan --s": ["--svg", "--strategy"],
    "memyard check --s": [],
    "memyard plan --strategy g": ["greedy"],
    "memyard run --device cp": ["cpu"],
    "memyard plan ": [],
}


@pytest.mark.parametrize("line, expected", COMPLETIONS.items())
def test_completion(line, expected):
    script = f"""
        memyard() {{ {shlex.join(map(os.fspath, MEMYARD))} "$@"; }}
        source {shlex.quote(str(ROOT / "cli/completion.bash"))}
        COMP_LINE=$1 COMP_POINT=${{#1}} COMP_WORDS=("${{@:2}}") COMP_CWORD=$(($# - 2))
        _memyard memyard "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
        echo "${{COMPREPLY[@]}}"
    """
    assert (
        subprocess.check_output(["bash", "-c", script, "bash", line, *line.split(" ")], text=True).split()
        == expected
    )
