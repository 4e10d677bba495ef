"""plan and check: every option and constraint reaches the planner, and every verdict reaches the user."""

import json
import os
import pty
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from command import (
    CHAIN,
    MEMYARD,
    ROOT,
    answer,
    assert_no_overlap,
    files_here,
    memyard,
    planned,
    random_lifetimes,
    rows_of,
)


def offsets(rows):
    return {row["id"]: int(row["offset"]) for row in rows}


def test_a_real_workload_is_planned_near_its_bound_and_passes_the_check():
    result = answer("plan", ROOT / "examples/densenet-infer.csv", "-o", "plan.csv")
    rows = rows_of(Path("plan.csv").read_text())
    assert result["buffers"] == len(rows) == 1837
    assert result["arena_size"] == max(int(row["offset"]) + int(row["size"]) for row in rows)
    assert result["lower_bound"] <= result["arena_size"] <= 1.005 * result["lower_bound"]
    assert result["seconds"] > 0
    assert answer("check", "plan.csv")["arena_size"] == result["arena_size"]


@pytest.mark.parametrize("strategy", ["default", "greedy", "no-reuse", "bins"])
def test_each_strategy_gives_an_aligned_plan_in_the_inputs_order(strategy):
    rows = planned(random_lifetimes(60, longest=8), "--strategy", strategy, "--alignment", 64)
    assert [row["id"] for row in rows] == [f"t{i}" for i in range(60)]
    assert all(int(row["offset"]) % 64 == 0 for row in rows)
    assert_no_overlap(rows)


def test_no_reuse_lays_buffers_end_to_end():
    assert answer("plan", "-", "--strategy", "no-reuse", text=CHAIN)["arena_size"] == 3600


def test_fixed_offsets_alignments_and_hints():
    text = "id,lower,upper,size,offset,alignment,hint\na,0,2,10,5,,-1\nb,0,2,10,,48,7\nc,0,2,5,,,\n"
    assert offsets(planned(text)) | {"c": 0} == {"a": 5, "b": 48, "c": 0}


@pytest.mark.parametrize(
    "header, gaps, size",
    [("upper", "", 164), ("upper", "1-2 3-6", 100), ("upper", "3-6@0:50", 114), ("end", "3-6", 100)],
)
def test_a_gap_lends_its_bytes(header, gaps, size):
    text = f"id,lower,{header},size,gaps\na,0,9,100,{gaps}\nb,3,6,64,\n"
    assert answer("plan", "-", text=text)["arena_size"] == size


def test_an_alias_lies_in_a_parent_that_may_come_later():
    text = "id,lower,upper,size,parent,parent_offset\nhalf,0,2,32,whole,32\nwhole,1,3,64,,\nother,0,3,8,,\n"
    found = offsets(planned(text))
    assert found["half"] == found["whole"] + 32
    assert answer("plan", "-", text=text)["arena_size"] == 72


def test_contradictory_constraints_name_the_file_and_the_buffers():
    text = "id,lower,upper,size,offset\nfirst,0,2,8,0\nsecond,1,3,8,4\n"
    message = memyard("plan", "-", text=text, status=2).stderr
    assert all(word in message for word in ("<stdin>", "first", "second"))


def test_several_memories_follow_ties_and_weights():
    text = "id,lower,upper,size,memory,weight\ncold,0,2,64,,1\nhot,0,2,64,,900\ntied,0,2,64,dram,9000\n"
    memories = ("--memory", "sram:64", "--memory", "dram")
    result = answer("plan", "-", "-o", "plan.csv", *memories, text=text)
    assert [row["memory"] for row in rows_of(Path("plan.csv").read_text())] == ["dram", "sram", "dram"]
    assert result["memories"] == [{"name": "sram", "size": 64}, {"name": "dram", "size": 128}]
    assert result["cost"] == 900 + 2 * 9001
    memyard("check", "plan.csv")
    memyard("check", "plan.csv", *memories)
    memyard("check", "plan.csv", "--memory", "sram:32", "--memory", "dram", status=1)
    assert (
        "memory (dram) is none of those"
        in memyard("plan", "-", "--memory", "sram", text=text, status=2).stderr
    )


@pytest.mark.parametrize("options", [("--max-arena-size", 1600), ("--bins",)])
def test_a_plan_of_several_arenas_says_which(options):
    assert sorted(answer("plan", "-", "-o", "plan.csv", *options, text=CHAIN)["arenas"]) == [400, 1600]
    assert_no_overlap(rows_of(Path("plan.csv").read_text()))
    memyard("check", "plan.csv", *options)
    memyard("check", "plan.csv")


@pytest.mark.parametrize(
    "capacity, size", [("2000", 2000), ("2K", 2048), ("2kB", 2000), ("1.5 MiB", 1572864)]
)
def test_a_capacity_that_is_enough(capacity, size):
    result = answer("plan", "-", "--capacity", capacity, text=CHAIN)
    assert (result["verdict"], result["capacity"]) == ("fits", size)


def test_an_overload_names_its_moment_and_buffers_and_writes_only_the_picture():
    result = memyard(
        "plan", "-", "--capacity", 1999, "-o", "plan.csv", "--svg", "plan.svg", "--json", text=CHAIN, status=1
    )
    assert json.loads(result.stdout)["overload"] == {
        "time": 1,
        "load": 2000,
        "capacity": 1999,
        "buffers": ["a", "b"],
    }
    assert (
        'at time 1, 2000 bytes are live and the capacity is 1999: "a" (1.6 KiB), "b" (400 B)' in result.stderr
    )
    assert files_here() == ["plan.svg"]


def test_a_strategy_that_fails_to_fit_proves_nothing():
    result = answer("plan", "-", "--capacity", 2000, "--strategy", "no-reuse", text=CHAIN, status=1)
    assert result["verdict"] == "undecided"
    assert "3600 bytes" in result["error"]


def test_the_plan_does_not_depend_on_threads():
    text = random_lifetimes(40, longest=6)
    assert planned(text, "--threads", 1, "--effort", 2) == planned(text, "--threads", 3, "--effort", 2)


def test_ids_stay_text_in_the_picture():
    memyard("plan", "-", "--svg", "plan.svg", text="id,lower,upper,size\n<script>&,0,1,8\n")
    picture = ElementTree.parse("plan.svg").getroot()
    assert "<script>&" in "".join(picture.itertext())
    assert not any(element.tag.endswith("script") for element in picture.iter())


def test_json_survives_ids_that_are_not_utf8():
    result = answer("plan", "-", "--capacity", 1, text=b"id,lower,upper,size\ncaf\xe9,0,1,8\n", status=1)
    assert result["overload"]["buffers"] == [r"caf\xe9"]


def test_ctrl_c_during_the_progress_bar_writes_the_best_plan_so_far():
    Path("model.csv").write_text(random_lifetimes(1000, longest=200))
    terminal, its_end = pty.openpty()
    with subprocess.Popen(
        [*MEMYARD, "plan", "model.csv", "--time-limit", "400", "-o", "plan.csv", "--json"],
        stdout=subprocess.PIPE,
        stderr=its_end,
        env={**os.environ, "TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(its_end)
        assert b"planning [" in os.read(terminal, 1000)
        process.send_signal(signal.SIGINT)
        result = json.load(process.stdout)
    os.close(terminal)
    assert (process.returncode, result["interrupted"]) == (0, True)
    assert answer("check", "plan.csv")["arena_size"] == result["arena_size"]


PLAN = "id,lower,upper,size,offset\nfirst,0,2,8,0\nsecond,1,3,8,{}\n"


def test_check_names_the_buffers_that_overlap():
    result = answer("check", "-", text=PLAN.format(7), status=1)
    assert result["valid"] is False
    assert "first" in result["error"] and "second" in result["error"]


@pytest.mark.parametrize(
    "options, status", [(("--capacity", 16), 0), (("--capacity", 15), 1), (("--alignment", 16), 1)]
)
def test_check_applies_its_options(options, status):
    assert answer("check", "-", *options, text=PLAN.format(8), status=status)["valid"] is (status == 0)


@pytest.mark.parametrize(
    "text, message", [(CHAIN, 'missing column "offset"'), (PLAN.format(""), "offset is empty")]
)
def test_check_needs_every_offset(text, message):
    assert message in memyard("check", "-", text=text, status=2).stderr
