"""Compiles the allocator against the user's PyTorch, once, and installs it."""

import ctypes
import fcntl
import hashlib
import importlib.util
import os
import shlex
import subprocess
from pathlib import Path

import torch

from memyard import _native

PACKAGE = Path(_native.__file__).parent
TORCH = Path(torch.__file__).parent
OLDEST_TORCH = "2.11"


def install() -> None:
    if torch.version.cuda is None:
        raise RuntimeError(f"memyard's allocator needs a CUDA build of PyTorch, not {torch.__version__}")
    if torch.__version__ < OLDEST_TORCH:
        raise RuntimeError(
            f"memyard's allocator needs PyTorch {OLDEST_TORCH} or later, not {torch.__version__}"
        )
    adapter = ctypes.PyDLL(str(build()))
    if adapter.yard_torch_install(ctypes.c_void_p(_native.runtime_source)) != 0:
        adapter.yard_error_message.restype = ctypes.c_char_p
        raise RuntimeError(adapter.yard_error_message().decode())


def build() -> Path:
    """Returns the adapter's library. Of the processes that ask at one time, only the first compiles it."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "memyard"
    library = cache / f"torch-{_fingerprint()}.so"
    if library.exists():
        return library
    cache.mkdir(parents=True, exist_ok=True)
    with library.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            # Hosts that share a home folder may not share its locks.
            unfinished = library.with_suffix(f".{os.uname().nodename}")
            _compile(unfinished)
            unfinished.replace(library)
    return library


def _fingerprint() -> str:
    digest = hashlib.sha256(f"{torch.__version__} {torch.version.git_version} {os.uname().machine}".encode())
    for path in sorted([*PACKAGE.glob("adapter/*"), *PACKAGE.glob("include/*/*"), *PACKAGE.glob("lib/*.a")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:20]


def _compile(output: Path) -> None:
    # No run path is needed: every library that the adapter links is loaded before it.
    command: list[str | Path] = [
        *shlex.split(os.environ.get("CXX", "c++")),
        *("-std=c++23", "-O2", "-DNDEBUG", "-shared", "-fPIC", "-fvisibility=hidden"),
        f"-I{PACKAGE / 'include'}",
        *(f"-isystem{folder}" for folder in (TORCH / "include", *_cuda_header_folders())),
        PACKAGE / "adapter/allocator.cpp",
        PACKAGE / "lib/libmemyard_heap.a",
        *PACKAGE.glob("lib/libmemyard.so.*"),
        TORCH / "lib/libc10.so",
        TORCH / "lib/libc10_cuda.so",
        f"-o{output}",
    ]
    try:
        subprocess.run(command, check=True, capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise RuntimeError(
            "memyard needs a C++ compiler for its PyTorch adapter: install g++ or set CXX"
        ) from None
    except subprocess.CalledProcessError as error:
        raise RuntimeError(
            f"memyard's adapter does not compile against PyTorch {torch.__version__}:\n{error.stderr[:4000]}"
        ) from None


def _cuda_header_folders() -> list[Path]:
    """NVIDIA's runtime package lacks the headers in crt/, which a toolkit has, and so does Triton."""
    major = torch.version.cuda.partition(".")[0]
    return [
        *_in_package("nvidia", f"cu{major}/include"),
        *_in_package("nvidia", "cuda_runtime/include"),
        Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include"),
        *_in_package("triton", "backends/nvidia/include"),
    ]


def _in_package(name: str, folder: str) -> list[Path]:
    spec = importlib.util.find_spec(name)
    return [Path(root, folder) for root in (spec and spec.submodule_search_locations) or ()]
