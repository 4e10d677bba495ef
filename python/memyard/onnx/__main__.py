"""Writes the lifetimes of an ONNX model's tensors as CSV, for `memyard plan -`."""

import argparse
import signal
import sys

from memyard.onnx import lifetimes


def dimension(text: str) -> tuple[str, int]:
    name, value = text.rsplit("=", 1)
    return name, int(value)


def shape(text: str) -> tuple[str, list[int]]:
    name, extents = text.rsplit("=", 1)
    return name, [int(extent) for extent in extents.split(",") if extent]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m memyard.onnx", description=__doc__)
    parser.add_argument("model", help="an .onnx file")
    parser.add_argument(
        "--dim", type=dimension, action="append", metavar="NAME=N", help="set a symbolic dimension"
    )
    parser.add_argument(
        "--shape", type=shape, action="append", metavar="TENSOR=N,N", help="set a tensor's whole shape"
    )
    arguments = parser.parse_args()
    try:
        result = lifetimes(arguments.model, dict(arguments.dim or ()), dict(arguments.shape or ()))
    except (OSError, ValueError) as error:
        parser.exit(2, f"{arguments.model}: {error}\n")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    result.write_csv(sys.stdout)


if __name__ == "__main__":
    main()
