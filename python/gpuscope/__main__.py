"""The `gpuscope` command of the wheel, which becomes the program that the wheel holds."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    package = Path(__file__).resolve().parent
    # In an archive or a build tree, the package is python/gpuscope beside bin/.
    root = package if (package / "bin").is_dir() else package.parent.parent
    program = root / "bin" / "gpuscope"
    os.environ.setdefault("GPUSCOPE_PYTHON", sys.executable)
    # Python ignores these, and a profiled program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(program, [str(program), *sys.argv[1:]])
    except OSError as error:
        reason = f"{program} did not start ({error.strerror}); install gpuscope again"
        print(f"gpuscope: {reason}.", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
