"""Every way to get memyard, tried from outside the checkout. `.ci/run packaging` runs these."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CONSUMER = Path(__file__).parent / "consumer"
STRICT = ["-Wall", "-Wextra", "-Werror"]
OUTPUTS = {"main_job": "there and back\n", "plan_only": "arena of 5120 bytes\n"}


def run(*command, cwd=None, **environment):
    result = subprocess.run(
        command,
        cwd=cwd,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build(source, folder, *definitions):
    run("cmake", "-S", source, "-B", folder, *definitions)
    run("cmake", "--build", folder, "--parallel", str(len(os.sched_getaffinity(0))))


def pkg_config(prefix, *arguments):
    return run(
        "pkg-config", "--cflags", "--libs", *arguments, PKG_CONFIG_PATH=prefix / "lib/pkgconfig"
    ).split()


def assert_the_command_runs(prefix):
    result = json.loads(
        run(prefix / "bin/memyard", "run", "--json", ROOT / "tests/fuzz/seeds/lifetimes/spreadsheet.csv")
    )
    assert result["bytes_verified"] == 3200


def assert_the_consumer_runs(folder):
    for program, output in OUTPUTS.items():
        assert run(folder / program) == run(folder / f"{program}_static") == output


@pytest.fixture(scope="session")
def products(tmp_path_factory):
    """A plain build's install, moved elsewhere, and its Debian package. The build itself is gone."""
    folder = tmp_path_factory.mktemp("products")
    build(ROOT, folder / "build")
    run("cmake", "--install", folder / "build", "--prefix", folder / "first")
    run("cpack", "-B", folder, cwd=folder / "build")
    (folder / "first").rename(folder / "moved")
    shutil.rmtree(folder / "build")
    return folder


@pytest.fixture
def prefix(products):
    return products / "moved"


@pytest.fixture(scope="session")
def git_url(tmp_path_factory):
    """A repository of the working tree, with what is not committed yet."""
    origin = tmp_path_factory.mktemp("origin")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (origin / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, origin / name)
    run("git", "init", "--initial-branch=main", cwd=origin)
    run("git", "add", "--all", cwd=origin)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    run("git", *author, "commit", "-m", "Snapshot", cwd=origin)
    return origin.as_uri()


def test_the_command_runs_from_a_moved_prefix_and_finds_its_modules(prefix):
    assert_the_command_runs(prefix)
    backends = json.loads(run(prefix / "bin/memyard", "devices", "--json"))["backends"]
    found = {Path(backend["path"]).resolve() for backend in backends if backend["path"]}
    assert found == set(prefix.glob("lib/memyard/backends/*.so"))


def test_a_program_builds_on_the_offload_drop_in_which_finds_the_library_beside_it(prefix, tmp_path):
    folder, program = prefix / "lib/memyard/offload", tmp_path / "offload_job"
    flags = [f"-I{prefix / 'include/memyard/offload'}", f"-L{folder}", "-lLLVMOffload"]
    run("cc", *STRICT, CONSUMER / "offload_job.c", "-o", program, *flags, f"-Wl,-rpath,{folder}")
    assert run(program) == OUTPUTS["main_job"]
    loaded = re.search(r"libmemyard\.so\.0 => (\S+)", run("ldd", program))[1]
    assert Path(loaded).resolve().parent == prefix / "lib"


def test_the_debian_package_runs(products, tmp_path):
    (package,) = products.glob("memyard_*.deb")
    assert "libcsv3" in run("dpkg-deb", "--field", package, "Depends")
    run("dpkg-deb", "--extract", package, tmp_path)
    assert_the_command_runs(tmp_path / "usr")
    assert (tmp_path / "usr/share/bash-completion/completions/memyard").exists()
    build(CONSUMER, tmp_path / "consumer", f"-DCMAKE_PREFIX_PATH={tmp_path / 'usr'}")
    assert_the_consumer_runs(tmp_path / "consumer")


def test_find_package(prefix, tmp_path):
    build(CONSUMER, tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert_the_consumer_runs(tmp_path)


@pytest.mark.parametrize("backend", ["cuda", "opencl"])
def test_a_static_program_links_a_backend(prefix, tmp_path, backend):
    if not (prefix / f"lib/libmemyard_{backend}.a").exists():
        pytest.skip("this backend was not built")
    # The toolkit's stub stands in for a driver, so the backend starts and is absent.
    stubs = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "lib64/stubs"
    (tmp_path / "libcuda.so.1").symlink_to(stubs / "libcuda.so")
    definitions = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_EXE_LINKER_FLAGS=-L{stubs}"]
    run("cmake", "-S", CONSUMER, "-B", tmp_path, *definitions)
    run("cmake", "--build", tmp_path, "--target", f"linked_{backend}")
    assert run(tmp_path / f"linked_{backend}", LD_LIBRARY_PATH=tmp_path) == f"{backend} is linked in\n"


def test_the_engine_example_builds_against_the_install(prefix, tmp_path):
    build(ROOT / "examples/engine", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert "24 of 24 requests" in run(tmp_path / "engine")


@pytest.mark.parametrize("package, program", [("memyard", "main_job"), ("memyard-plan", "plan_only")])
@pytest.mark.parametrize("static", [False, True])
def test_pkg_config(prefix, tmp_path, package, program, static):
    flags = pkg_config(prefix, package, *["--static"] * static)
    flags = ["-Wl,-Bstatic", *flags, "-Wl,-Bdynamic"] if static else [*flags, f"-Wl,-rpath,{prefix / 'lib'}"]
    run("cc", *STRICT, CONSUMER / f"{program}.c", "-o", tmp_path / program, *flags)
    assert run(tmp_path / program) == OUTPUTS[program]


def test_fetch_content_with_clang_and_without_cuda_opencl_or_libcsv(git_url, tmp_path):
    switches = ["-DMEMYARD_CUDA=OFF", "-DMEMYARD_OPENCL=OFF", "-DCMAKE_COMPILE_WARNING_AS_ERROR=ON"]
    build(CONSUMER, tmp_path / "build", f"-DMEMYARD_URL={git_url}", "-DCMAKE_C_COMPILER=clang-22", *switches)
    assert_the_consumer_runs(tmp_path / "build")
    assert "MEMYARD_CSV_LIBRARY" not in (tmp_path / "build/CMakeCache.txt").read_text()


def test_pip_installs_from_a_git_url_into_an_empty_environment(git_url, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path)
    run(tmp_path / "bin/pip", "install", f"git+{git_url}")
    assert run(tmp_path / "bin/python", CONSUMER / "main_job.py", cwd=tmp_path) == OUTPUTS["main_job"]
    assert_the_command_runs(tmp_path)


@pytest.mark.parametrize(
    "library", ["libmemyard.so", "libmemyard.a", "libmemyard_plan.so", "libmemyard_plan.a"]
)
def test_a_library_exports_only_what_the_headers_declare(prefix, library):
    table = "--dynamic" if library.endswith(".so") else "--extern-only"
    exported = set(
        re.findall(r"^\w+ [^A] (\w+)", run("nm", "--defined-only", table, prefix / "lib" / library), re.M)
    )
    headers = "".join(header.read_text() for header in prefix.glob("include/memyard/*.h"))
    assert "yard_plan_create" in exported
    assert exported - set(re.findall(r"\byard_\w+", headers)) == set()


def test_the_planner_needs_only_libc(prefix):
    needed = re.findall(r"NEEDED\s+(\S+)", run("objdump", "-p", prefix / "lib/libmemyard_plan.so"))
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]


def test_no_installed_file_needs_the_compilers_own_libraries(products):
    (package,) = products.glob("memyard_*.deb")
    run("dpkg-deb", "--extract", package, products / "unpacked")
    files = [path for top in ("moved", "unpacked") for path in (products / top).rglob("*") if path.is_file()]
    binaries = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    headers = run("objdump", "-p", *binaries)
    search_paths = ":".join(re.findall(r"R(?:UN)?PATH\s+(\S+)", headers)).split(":")
    assert all(path.startswith("$ORIGIN") for path in search_paths)
    needed = set(re.findall(r"NEEDED\s+lib([^.]+)", headers))
    assert needed <= {"c", "m", "csv", "jansson", "cuda", "OpenCL", "memyard"}

    promised = re.search(r"libc6 \(>= 2\.(\d+)", run("dpkg-deb", "--field", package, "Depends"))[1]
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= int(promised)


@pytest.mark.parametrize("compiler", ["gcc", "clang-22"])
@pytest.mark.parametrize("standard", ["c11", "c23", "c++11", "c++23"])
def test_each_header_compiles_alone(prefix, tmp_path, compiler, standard):
    sources = []
    for header in prefix.glob("include/**/*.h"):
        sources.append(tmp_path / f"{header.stem}.{'cpp' if '+' in standard else 'c'}")
        sources[-1].write_text(f'#include "{header}"\n')
    assert len(sources) > 1
    run(
        compiler,
        f"-std={standard}",
        *STRICT,
        "-pedantic",
        "-fsyntax-only",
        f"-I{prefix / 'include'}",
        *sources,
    )


def test_the_manual_page_formats_without_warnings(prefix):
    page = subprocess.run(
        ["groff", "-man", "-ww", "-Tutf8", prefix / "share/man/man1/memyard.1"],
        capture_output=True,
        check=True,
    )
    assert page.stdout and not page.stderr


def programs_in_the_docs():
    for page in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]:
        blocks = re.findall(r"^```c\n(.*?)^```", page.read_text(), re.M | re.S)
        for number, source in enumerate(block for block in blocks if "int main" in block):
            yield pytest.param(source, id=f"{page.name}-{number + 1}")


@pytest.mark.parametrize("source", programs_in_the_docs())
def test_a_program_in_the_docs_compiles_and_runs(prefix, tmp_path, source):
    (tmp_path / "example.c").write_text(source)
    run("cc", *STRICT, "example.c", "-o", "example", *pkg_config(prefix, "memyard"), cwd=tmp_path)
    run("./example", cwd=tmp_path, LD_LIBRARY_PATH=prefix / "lib")
