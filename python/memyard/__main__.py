"""Starts the `memyard` command, a C program that the package holds if its libraries were found."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    program = Path(__file__).with_name("bin") / "memyard"
    # Python ignores these two, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(program, ["memyard", *sys.argv[1:]])
    except FileNotFoundError:
        print(
            "memyard: this package was built without the command, which needs libcsv and jansson. Install "
            "them (on Debian, libcsv-dev and libjansson-dev), then reinstall memyard with --no-cache-dir.",
            file=sys.stderr,
        )
        sys.exit(2)


if __name__ == "__main__":
    main()
