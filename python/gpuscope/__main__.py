"""The `gpuscope` command of the wheel, which becomes the program that the wheel holds."""

import os
import signal
import sys

from gpuscope._command import PROGRAM


def main() -> None:
    os.environ.setdefault("GPUSCOPE_PYTHON", sys.executable)
    # Python ignores these, and a profiled program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(PROGRAM, [str(PROGRAM), *sys.argv[1:]])
    except OSError as error:
        reason = f"{PROGRAM} did not start ({error.strerror}); install gpuscope again"
        print(f"gpuscope: {reason}.", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
