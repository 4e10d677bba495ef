"""devices, run and replay."""

import os
from pathlib import Path

import pytest
from command import BIN, CHAIN, EMULATOR, ROOT, answer, memyard, random_lifetimes, rows_of

CPU = ("--device", "cpu")
MIB = 2**20


def total_size(text):
    return sum(int(row["size"]) for row in rows_of(text))


def test_every_listed_device_runs_a_plan():
    devices = answer("devices")["devices"]
    assert devices[-1]["id"] == "cpu"
    assert sum(device["default"] for device in devices) == 1
    text = random_lifetimes(100, longest=6)
    for device in devices:
        result = answer("run", "-", "--device", device["id"], text=text)
        assert (result["device"], result["bytes_verified"]) == (device["id"], total_size(text))


def test_a_module_that_cannot_load_is_listed_with_the_reason():
    Path("broken.so").write_text("no library")
    environment = {**os.environ, "MEMYARD_BACKEND_PATH": str(Path.cwd()), "MEMYARD_BACKENDS": "broken"}
    (broken,) = (each for each in answer("devices", env=environment)["backends"] if each["name"] == "broken")
    assert not broken["present"]
    assert broken["reason"] in memyard("devices", env=environment).stdout


def test_an_unknown_device_is_bad_usage():
    assert "abacus" in memyard("run", "-", "--device", "abacus:0", text=CHAIN, status=2).stderr


RUNS = {
    "no rows": ("id,lower,upper,size\n", (), 0),
    "size 0": ("id,lower,upper,size\na,0,1,0\n", (), 0),
    "several pieces": (f"id,lower,upper,size\na,0,1,{64 * MIB + 3}\n", (), 64 * MIB + 3),
    "gaps": ("id,lower,upper,size,gaps\na,0,9,4096,3-6@0:10 1-2\nb,3,6,1000,\n", (), 3 * 4096 + 10 + 1000),
    "aliases": (
        "id,lower,upper,size,parent,parent_offset\nbit,0,4,5,part,1\npart,0,2,20,whole,3\nwhole,1,3,64,,\n",
        (),
        89,
    ),
    "memories": ("id,lower,upper,size,memory\na,0,2,64,near\nb,0,2,64,far\n", (), 128),
    "bins": (CHAIN, ("--bins",), 3600),
    "capped arenas": (CHAIN, ("--max-arena-size", 1600), 3600),
}


@pytest.mark.parametrize("text, options, size", RUNS.values(), ids=RUNS)
def test_run_verifies_every_byte(text, options, size):
    assert answer("run", "-", *CPU, *options, text=text)["bytes_verified"] == size


def test_run_notices_buffers_that_share_memory():
    result = memyard("run", "-", *CPU, text=CHAIN, status=1, program=[*EMULATOR, BIN / "memyard_overlapping"])
    assert '<stdin>:2: buffer "a": wrong data at time 2: byte' in result.stderr


def test_an_arena_larger_than_the_device_is_a_no():
    assert "error" in answer("run", "-", *CPU, text=f"id,lower,upper,size\na,0,1,{2**60}\n", status=1)


def test_replay_measures_a_real_trace():
    trace = ROOT / "examples/densenet-infer.csv"
    result = answer("replay", trace, *CPU)
    assert result["peak_live"] == answer("plan", trace, "--strategy", "no-reuse")["max_load"]
    assert result["peak_live"] <= result["arena_size"]
    assert result["peak_live"] <= result["peak_held"]
    assert result["operations"] == 2 * 1837
    assert result["ns_per_op"] > 0


def test_replay_frees_before_it_allocates_and_keeps_to_a_limit():
    text = f"id,lower,upper,size\nlater,1,2,{64 * MIB}\nearlier,0,1,{64 * MIB}\n"
    assert answer("replay", "-", *CPU, "--limit", "64M", text=text)["peak_held"] == 64 * MIB
    assert (
        ':3: buffer "earlier"' in answer("replay", "-", *CPU, "--limit", "32M", text=text, status=1)["error"]
    )


def test_a_replay_that_runs_out_of_memory_says_how_far_it_got():
    text = f"id,lower,upper,size\nfits,0,2,{MIB}\ntoo much,1,2,{64 * MIB}\n"
    result = answer("replay", "-", *CPU, "--limit", "32M", text=text, status=1)
    assert (result["buffers"], result["device"], result["peak_live"]) == (2, "cpu", MIB)


def test_replay_mentions_the_columns_that_a_pool_cannot_follow():
    result = memyard("replay", "-", *CPU, text="id,lower,upper,size,gaps\na,0,9,4,1-2\n")
    assert '"gaps" has no effect' in result.stderr
