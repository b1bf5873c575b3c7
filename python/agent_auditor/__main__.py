"""The `auditor` command."""

import signal
import sys

from ._native import run_command


def main() -> int:
    # Python's handler would run only once the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command(["auditor", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
