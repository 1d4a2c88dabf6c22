"""What a built library exports and needs, for whichever processor it is."""

import re
import subprocess

from harness import ROOT


def readelf(flag, library):
    program = next((ROOT / ".deps/build/bin").glob("*readelf"))
    return subprocess.check_output([program, "-W", flag, library], text=True)


def assert_needs_only_glibc(library):
    needed = re.findall(r"NEEDED.*\[(.*)\]", readelf("--dynamic", library))
    assert needed
    assert all(re.match(r"ld-linux|lib(c|m|dl|rt|pthread)\.so", x) for x in needed), needed
