"""Runs an unchanged script, and the processes that it starts, with memyard as PyTorch's CUDA allocator.

usage: python -m memyard.torch SCRIPT [ARGUMENT...]
       python -m memyard.torch -m MODULE [ARGUMENT...]
"""

import os
import sys
from typing import NoReturn


def main() -> NoReturn:
    arguments = sys.argv[1:]
    if arguments[:1] in (["-h"], ["--help"]):
        print(__doc__, end="")
        sys.exit(0)
    if not arguments:
        print(__doc__, end="", file=sys.stderr)
        sys.exit(2)
    if os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") != "1":
        print("memyard: TORCH_DEVICE_BACKEND_AUTOLOAD keeps PyTorch from loading memyard", file=sys.stderr)
        sys.exit(2)
    own_options = sys.orig_argv[1 : -len(arguments) - 2]  # Those before "-m memyard.torch".
    os.execve(sys.executable, [sys.executable, *own_options, *arguments], os.environ | {"MEMYARD_TORCH": "1"})


if __name__ == "__main__":
    main()
