"""Runs the command that was built, and judges its plans independently."""

import csv
import io
import itertools
import json
import os
import random
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
BIN = Path(os.environ.get("MEMYARD_BIN", ROOT / "build/test/bin"))
EMULATOR = os.environ.get("MEMYARD_EMULATOR", "").split()
MEMYARD = [*EMULATOR, BIN / "memyard"]

CHAIN = "id,lower,upper,size\na,0,2,1600\nb,1,3,400\nc,2,4,1600\n"


def memyard(*arguments, text="", status=0, program=MEMYARD, **how):
    """Runs the command with `text` as its standard input, and asserts its exit status."""
    how = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **how}
    data = text if isinstance(text, bytes) else text.encode()
    result = subprocess.run([*program, *map(str, arguments)], input=data, timeout=300, check=False, **how)
    result.stdout = (result.stdout or b"").decode(errors="replace")
    result.stderr = (result.stderr or b"").decode(errors="replace")
    assert result.returncode == status, result.stderr
    return result


def answer(*arguments, **how):
    return json.loads(memyard(*arguments, "--json", **how).stdout)


def files_here():
    return [path.name for path in Path().iterdir()]


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def planned(text, *options):
    return rows_of(memyard("plan", "-", "-o", "-", *options, text=text).stdout)


def assert_no_overlap(rows):
    """Compares every pair."""
    for first, second in itertools.combinations(rows, 2):
        if all(first.get(place) == second.get(place) for place in ("memory", "arena")):
            a, b = (
                {key: int(row[key]) for key in ("lower", "upper", "size", "offset")}
                for row in (first, second)
            )
            together = a["lower"] < b["upper"] and b["lower"] < a["upper"]
            share = max(a["offset"], b["offset"]) < min(a["offset"] + a["size"], b["offset"] + b["size"])
            assert not (together and share), (first, second)


def random_lifetimes(count, longest=40, seed=1):
    """With many long lives, no search proves a plan of these optimal."""
    draw = random.Random(seed).randint
    rows = (f"t{i},{i},{i + draw(1, longest)},{draw(1, 5000)}\n" for i in range(count))
    return "id,lower,upper,size\n" + "".join(rows)
