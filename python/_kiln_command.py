"""Becomes the kiln program. It stands outside the package, so that NumPy is not loaded first."""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "kiln", "kiln")
    # The program's hints repeat its name, which must be something that can be run.
    name = program if sys.argv[0].endswith(".py") else sys.argv[0]
    os.execv(program, [name, *sys.argv[1:]])
