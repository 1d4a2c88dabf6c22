"""Create a conda-forge environment without a conda tool: rattler_install.py PREFIX SPEC..."""

import asyncio
import os
import sys

import rattler


async def create(prefix: str, specs: list[str]) -> None:
    platform = rattler.Platform(os.environ.get("CONDA_SUBDIR") or str(rattler.Platform.current()))
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        platforms=[platform, "noarch"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, target_prefix=prefix, platform=platform, show_progress=sys.stderr.isatty()
    )


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(create(sys.argv[1], sys.argv[2:]))
    except Exception as error:  # rattler's errors have no common base of their own.
        print(f"py-rattler: {error}", file=sys.stderr)
        status = 1
    # rattler's native threads can crash the interpreter while it shuts down.
    sys.stderr.flush()
    os._exit(status)
