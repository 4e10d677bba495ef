"""Output is written whole or not at all."""

import os
import resource
from pathlib import Path

import pytest
from command import CHAIN, files_here, memyard, random_lifetimes, rows_of


@pytest.mark.parametrize("option", ["--output", "--svg"])
def test_running_out_of_room_keeps_the_old_file(option):
    Path("old").write_text("as it was")
    result = memyard(
        *("plan", "-", "--strategy", "greedy", option, "old"),
        text=random_lifetimes(2000),
        status=2,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000)),
    )
    assert "cannot write old: File too large" in result.stderr
    assert files_here() == ["old"]
    assert Path("old").read_text() == "as it was"


@pytest.mark.parametrize("options", [(), ("--json",), ("-o", "-"), ("--help",)])
def test_a_full_disk_behind_standard_output_is_a_failure(options):
    with Path("/dev/full").open("wb") as full:
        result = memyard("plan", "-", *options, text=CHAIN, stdout=full, status=2)
    assert "cannot write standard output: No space left on device" in result.stderr


def test_a_closed_pipe_is_a_failure_and_no_crash():
    reader, writer = os.pipe()
    os.close(reader)
    result = memyard("plan", "-", "-o", "-", text=CHAIN, stdout=writer, status=2)
    os.close(writer)
    assert "Broken pipe" in result.stderr


@pytest.mark.parametrize("path, cause", [("absent/plan.csv", "No such file"), (".", "Is a directory")])
def test_a_bad_output_path_is_refused_before_any_work(path, cause):
    assert f"cannot write {path}: {cause}" in memyard("plan", "absent.csv", "-o", path, status=2).stderr


def test_replacing_a_file_keeps_its_link_and_mode():
    Path("model.csv").write_text(CHAIN)
    Path("model.csv").chmod(0o640)
    Path("link.csv").symlink_to("model.csv")
    memyard("plan", "model.csv", "-o", "link.csv")
    assert Path("link.csv").is_symlink()
    assert Path("model.csv").stat().st_mode & 0o777 == 0o640
    assert "offset" in rows_of(Path("model.csv").read_text())[0]


def test_a_new_file_follows_the_umask():
    memyard("plan", "-", "-o", "plan.csv", text=CHAIN, umask=0o022)
    assert Path("plan.csv").stat().st_mode & 0o777 == 0o644


def test_a_named_pipe_is_written_in_place():
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    memyard("plan", "-", "-o", "pipe", text=CHAIN)
    assert len(rows_of(os.read(reader, 4096).decode())) == 3
    os.close(reader)


def test_a_file_that_standard_output_appends_to_is_not_replaced():
    Path("log").write_text("earlier\n")
    with Path("log").open("ab") as log:
        memyard("plan", "-", "-o", "log", text=CHAIN, stdout=log)
    assert Path("log").read_text().startswith("earlier\nid,")


@pytest.mark.parametrize(
    "options", [("--svg", "./model.csv"), ("--svg", "out", "-o", "out"), ("-o", "-", "--json")]
)
def test_outputs_may_not_collide(options):
    Path("model.csv").write_text(CHAIN)
    memyard("plan", "model.csv", *options, status=2)
    assert files_here() == ["model.csv"]
    assert Path("model.csv").read_text() == CHAIN
