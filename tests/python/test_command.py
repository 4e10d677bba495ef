"""The command that comes with the package."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import onnx

import memyard

PACKAGE = Path(memyard.__file__).parent


def test_pip_installs_a_command_that_finds_the_packages_backends():
    script = shutil.which("memyard", path=sysconfig.get_path("scripts")) or shutil.which("memyard")
    backends = json.loads(subprocess.check_output([script, "devices", "--json"]))["backends"]
    found = {Path(backend["path"]).resolve() for backend in backends if backend["path"]}
    assert found == set(PACKAGE.resolve().glob("lib/memyard/backends/*.so"))


def test_an_onnx_model_is_planned_through_a_pipe(run_python, tmp_path):
    text = '<ir_version: 9, opset_import: ["" : 18]> g (float[n] x) => (y) { a = Neg(x) y = Neg(a) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    lifetimes = run_python("-m", "memyard.onnx", tmp_path / "model.onnx", "--dim", "n=256").stdout
    plan = subprocess.check_output(
        [sys.executable, "-m", "memyard", "plan", "-", "--json"], input=lifetimes, text=True
    )
    assert json.loads(plan)["arena_size"] == 2048


def test_the_commands_status_comes_through(run_python):
    assert "abacus" in run_python("-m", "memyard", "abacus", status=2).stderr


def test_a_package_without_the_command_says_how_to_get_it(run_python, tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "memyard", ignore=shutil.ignore_patterns("bin"))
    assert "libcsv-dev" in run_python("-m", "memyard", "devices", status=2, PYTHONPATH=tmp_path).stderr
