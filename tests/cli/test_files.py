"""Lifetimes files as people save them."""

import re
from pathlib import Path

import pytest
from command import CHAIN, answer, memyard, planned

HEADER = "id,lower,upper,size\n"

SAME_AS_CLEAN = {
    "crlf": CHAIN.replace("\n", "\r\n"),
    "cr": CHAIN.replace("\n", "\r"),
    "byte order mark": "\ufeff" + CHAIN,
    "no final newline": CHAIN.rstrip(),
    "semicolons": CHAIN.replace(",", ";"),
    "tabs": CHAIN.replace(",", "\t"),
    "capitals": CHAIN.replace(HEADER, "ID,Lower,UPPER,Size\n"),
    "spaces": CHAIN.replace(",", " , "),
    "quotes": re.sub(r"(\w+)", r'"\1"', CHAIN),
    "blank rows": "\n" + CHAIN.replace("\n", "\n\n  \n,,,\n"),
    "title": 'Buffers of a 5" model; start, end\nsep=,\n\n' + CHAIN,
    "trailing separators": CHAIN.replace("\n", ",\n"),
    "decimal point": CHAIN.replace("1600", "1600.000"),
    "decimal comma": CHAIN.replace(",", ";").replace("1600", "1600,0"),
    "exponent": CHAIN.replace("1600", "1.6E+3"),
    "exponent after a comma": CHAIN.replace(",", ";").replace("1600", "1,6E+3"),
}


@pytest.mark.parametrize("text", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_gives_the_clean_files_plan(text):
    assert planned(text) == planned(CHAIN)


def test_columns_may_have_other_names_and_end_is_inclusive():
    text = "size,End,Buffer ID,begin\n8,1,a,0\n8,1,b,1\n8,2,c,2\n"
    assert answer("plan", "-", text=text)["arena_size"] == 16
    rows = planned(text)
    assert list(rows[0]) == ["size", "end", "buffer_id", "begin", "offset"]
    assert [row["end"] for row in rows] == ["1", "1", "2"]


def test_ids_and_unknown_columns_come_back_as_they_were():
    text = 'note;id;lower;upper;size\n"x, ""y""";"a\nb";0;1;8\n" padded ";é,<b>;0;1;8\n;007;0;1;8\n'
    assert [(row["note"], row["id"]) for row in planned(text)] == [
        ('x, "y"', "a\nb"),
        (" padded ", "é,<b>"),
        ("", "007"),
    ]


def test_an_empty_cell_between_tabs_keeps_its_place():
    (row,) = planned("id\thint\tlower\tupper\tsize\na\t\t0\t1\t8\n")
    assert (row["hint"], row["size"]) == ("", "8")


def test_a_misspelt_column_is_mentioned():
    result = memyard("plan", "-", text="id,lower,upper,size,alignmnet\na,0,1,8,64\n")
    assert '"alignmnet" has no effect' in result.stderr


def test_large_numbers_are_exact():
    size = 2**62 + 1
    assert answer("plan", "-", text=f"{HEADER}a,-{2**63 - 1},{2**63 - 1},{size}.0\n")["arena_size"] == size


@pytest.mark.parametrize("text, count", [(HEADER, 0), (HEADER.strip(), 0), (HEADER + "a,0,1,0\n", 1)])
def test_nothing_to_place_is_valid(text, count):
    result = answer("plan", "-", text=text)
    assert (result["buffers"], result["arena_size"], result["optimal"]) == (count, 0, True)


FAULTS = [
    (HEADER + "a,0,1,-4\n", 'model.csv:2: buffer "a": size (-4) is negative'),
    (HEADER + "a,0,1,4.5\n", ':2: buffer "a": size (4.5) is not a whole number'),
    (HEADER + "a,0,1,1e-1\n", "is not a whole number"),
    (HEADER + "a,0,1,1e-99999\n", "is not a whole number"),
    (HEADER + "a,0,1,0x10\n", "size (0x10) is not a number"),
    (HEADER + f"a,-{2**63},1,4\n", "lower (-9223372036854775808) is too large"),
    (HEADER + "a,0,1,NaN\n", "size (NaN) is not a number"),
    (HEADER + "a,0,1\n", ':2: buffer "a": size is empty'),
    (HEADER + ",0,1,4\n", ":2: the id is empty"),
    (HEADER + "\r\n\r\nconv3,9,7,4\r\n", ':4: buffer "conv3": upper (7) must be greater than lower (9)'),
    (HEADER + '"a\r\nb",0,1,4\nc,1,1,4\n', ':4: buffer "c": upper (1)'),
    ("A title\n\n" + HEADER + "a,0,1,4\nb,0,1,4\na,0,1,4\n", ':6: buffer "a": duplicate id: line 4'),
    (CHAIN + "Total,3,9,3600\n", ':5: buffer "Total": size (3600) is the sum of the rows above'),
    ("id,lower,upper\na,0,1,4\n", ':1: missing column "size"'),
    ("a,0,1,4\n", ':1: missing column "id"'),
    ("", ":1: no header"),
    ("id,lower,upper,end,size\n", ':1: the columns "upper" and "end"'),
    ("a,0,1,4\n" + CHAIN, ":1: this looks like data, but the header is below it, on line 2"),
    (HEADER + f"a,0,1,{2**64 + 1}\n", "is too large"),
    (HEADER + "a,0,1,1e9999999999999\n", "is too large"),
    (HEADER + f"a,0,1,{2**62}\nb,0,1,{2**62}\n", ':3: buffer "b": size (4611686018427387904) is too large'),
    (f"id,start,end,size\na,0,{2**63 - 1},4\n", "end (9223372036854775807) is too large"),
    (HEADER + "a,0,1,1,600\n", ":2: the row has 5 cells, but the header names only 4"),
    (HEADER + 'a,0,1,"1,000"\n', "size (1,000) is ambiguous"),
    ("id;lower;upper;size\na;0;1;1.000\n", "size (1.000) is ambiguous"),
    (HEADER + '"a,0,1,4\nb,0,1,4\n', ":2: a quote is out of place or not closed"),
    (HEADER + '"a,0,1,4\n"b",0,1,4\n', ":2: a quote is out of place"),
    (HEADER + "a,0,1,4\0\n", ":2: a NUL byte"),
    (CHAIN.encode("utf-16"), "save the file as CSV in UTF-8"),
    ("id,lower,upper,size,alignment\na,0,1,4,0\n", "alignment (0) must be at least 1"),
    ("id,lower,upper,size,gaps\na,0,9,4,1-2 3\n", "gaps (1-2 3) must look like"),
    ("id,lower,upper,size,parent\na,0,9,4,b\n", ':2: buffer "a": parent (b) is the id of no buffer'),
    ("id,lower,upper,size,parent_offset\na,0,9,4,8\n", "parent_offset (8) needs a parent"),
    ("id,lower,upper,size,arena\na,0,9,4,1\n", "only the planner can choose an arena"),
    (HEADER + "\x1b[2J,0,1,x\n", r'buffer "\x1b[2J"'),
    (HEADER + "a" * 2**21 + ",0,1,4\n", ":2: the row is longer than the limit of 1.0 MiB"),
    (HEADER.strip() + ",x" * 1000 + "\n", ":1: there are more columns than the limit of 1000"),
]


@pytest.mark.parametrize("text, message", FAULTS, ids=[message for _, message in FAULTS])
def test_a_fault_is_named_and_nothing_is_written(text, message):
    Path("model.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    result = memyard("plan", "model.csv", "-o", "plan.csv", status=2)
    assert message in result.stderr
    assert result.stdout == ""
    assert not Path("plan.csv").exists()


@pytest.mark.parametrize(
    "path, cause", [("absent.csv", "No such file"), (".", "Is a directory"), ("/dev/zero", "NUL")]
)
def test_what_is_no_lifetimes_file_is_refused(path, cause):
    assert cause in memyard("plan", path, status=2).stderr


def test_a_file_past_the_limit_is_refused_unread():
    with Path("model.csv").open("wb") as sparse:
        sparse.truncate(2**31)
    assert "larger than the limit of 2.0 GiB" in memyard("plan", "model.csv", status=2).stderr


def test_lines_are_counted_across_chunks():
    rows = "".join(f"{'x' * 1000}{i},0,1,4\r\n" for i in range(5000))
    assert ":5002:" in memyard("plan", "-", text=HEADER + rows + "last,1,1,4", status=2).stderr
