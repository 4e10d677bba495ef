"""Compares our headers and library with Debian's liboffload 22. The compiler judges whether types agree."""

import os
import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
HEADERS = HERE.parent.parent / "offload" / "include"
LIBRARY = Path(os.environ["OFFLOAD_LIBRARY"])


def output_of(*command, text=None):
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def compile_with_our_header(code, compiler="cc", language="c", standard="c11"):
    flags = [f"-std={standard}", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    output_of(compiler, *flags, f"-I{HEADERS}", "-x", language, "-", text=f"#include <OffloadAPI.h>\n{code}")


def declarations_in(header):
    """The header's own text after preprocessing, with `(void)` for `()`."""
    text = output_of("cc", "-E", "-P", "-", text=f'#include <stddef.h>\n#include <stdint.h>\nSTART\n#include "{header}"')
    return text.split("START", 1)[1].replace("()", "(void)")


@pytest.fixture(scope="module")
def llvm():
    folder = Path(os.environ["OFFLOAD_PACKAGES"])
    unpack = [HERE / "unpack-packages", folder, "liboffload-22", "liboffload-22-dev"]
    if subprocess.run(unpack, check=False).returncode != 0:
        pytest.skip("apt cannot download liboffload-22 here")
    return folder / "usr/lib/llvm-22"


@pytest.fixture(scope="module")
def theirs(llvm):
    return declarations_in(llvm / "include/offload/OffloadAPI.h")


@pytest.mark.parametrize("dialect", [("cc", "c", "c99"), ("c++", "c++", "c++11")])
def test_the_header_stands_alone(dialect):
    compile_with_our_header("ol_result_t start(void) { return olInit(); }", *dialect)


def test_both_declare_the_same_names(theirs):
    names = re.compile(r"\b(?:ol_|OL_|ol[A-Z])\w+")
    assert set(names.findall(declarations_in(HEADERS / "OffloadAPI.h"))) == set(names.findall(theirs))


def test_constants_have_the_same_values(llvm, theirs):
    header = (llvm / "include/offload/OffloadAPI.h").read_text()
    constants = re.findall(r"(OL_\w+) = (\w+)", theirs) + re.findall(r"#define (OL_VERSION\w+) (\d+)", header)
    assert len(constants) > 100
    compile_with_our_header("".join(f'_Static_assert({name} == {value}, "");\n' for name, value in constants))


def test_structs_have_the_same_layouts(theirs):
    structs = re.findall(r"typedef struct (\w+) \{(.*?)\}", theirs, re.DOTALL)
    assert len(structs) > 30
    code = ""
    for name, body in structs:
        twin = f"struct their_{name}"
        code += f'{twin} {{{body}}};\n_Static_assert(sizeof({twin}) == sizeof({name}), "");\n'
        for field in re.findall(r"(\w+);", body):
            types = ", ".join(f"__typeof__((({struct} *)0)->{field})" for struct in (twin, name))
            code += f'_Static_assert(offsetof({twin}, {field}) == offsetof({name}, {field}), "");\n'
            code += f'_Static_assert(__builtin_types_compatible_p({types}), "");\n'
    compile_with_our_header(code)


def test_functions_and_typedefs_have_the_same_types(theirs):
    # C allows these to be declared again, but only with the same type.
    without_bodies = re.sub(r"typedef \w+ \w+ \{.*?\} \w+;", "", theirs, flags=re.DOTALL)
    assert len(re.findall(r"ol_result_t\s+ol[A-Z]", without_bodies)) == 70
    compile_with_our_header(without_bodies)


def test_the_library_has_the_same_soname_and_versioned_symbols(llvm):
    def interface_of(library):
        symbols = re.findall(r" T (\S+)", output_of("nm", "--dynamic", "--defined-only", library))
        return sorted(symbols), re.findall(r"SONAME +(\S+)", output_of("objdump", "--private-headers", library))

    assert interface_of(LIBRARY) == interface_of(llvm / "lib/libLLVMOffload.so.22.1")
