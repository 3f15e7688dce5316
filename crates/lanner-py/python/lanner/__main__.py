"""The `lanner` command."""

import os
import signal
import sys

from lanner import _lanner


def main() -> None:
    # The command runs no Python code, so Python's own handler would never see Ctrl-C.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ["NODEVICE_SELECT"] = "1"  # As the Rust binary does, to keep Mesa quiet.
    sys.exit(_lanner.run_command(sys.argv))


if __name__ == "__main__":
    main()
