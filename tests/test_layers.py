"""Dependencies between the folders of src/ point one way."""

import re

from harness import ROOT

# From the top down. A folder may include only itself and those of lower layers. One that is not
# named here is a part of the folder that holds it.
LAYERS = [
    "cli",
    "render",
    "tune",
    "bench/distributed profiler/launcher",
    "analysis/compare bench/compare bench/fleet",
    "analysis bench/store",
    "analysis/importers bench timer",
    "analysis/trace bench/backends profiler/injection",
    "measure profiler/format profiler/stacks tune/sandbox",
    "gpu",
    "base",
]
DEPTHS = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer.split()}
SOURCES = ROOT / "src"
APART = {"analysis", "bench", "timer"}


def folder_of(path):
    return max((x for x in DEPTHS if path.startswith(x + "/")), key=len, default=None)


def includes():
    for file in SOURCES.rglob("*"):
        if file.suffix in (".cpp", ".hpp", ".cu", ".cuh"):
            for header in re.findall(r'#include "([^"]+)"', file.read_text()):
                if folder_of(header):
                    yield file.relative_to(SOURCES).as_posix(), header


def test_every_file_has_a_layer_and_the_docs_agree():
    assert [x for x in SOURCES.rglob("*.?pp") if not folder_of(str(x.relative_to(SOURCES)))] == []
    assert all((SOURCES / folder).is_dir() for folder in DEPTHS)
    assert "\n".join(LAYERS) in (ROOT / "docs/architecture.md").read_text()


def test_every_include_points_down():
    folders = ((folder_of(x), folder_of(header), x, header) for x, header in includes())
    assert [x[2:] for x in folders if x[0] != x[1] and DEPTHS[x[1]] <= DEPTHS[x[0]]] == []


def test_the_analysis_the_benchmark_and_the_timer_stay_apart():
    tops = ((x.split("/")[0], header.split("/")[0], x, header) for x, header in includes())
    assert [x[2:] for x in tops if x[0] != x[1] and {x[0], x[1]} <= APART] == []


def test_code_for_one_processor_is_in_the_files_that_the_docs_name():
    sign = re.compile(r"__x86_64__|__aarch64__|__SSE|__AVX|__ARM_|intrin\.h|arm_neon|__builtin_cpu")
    files = [x for x in SOURCES.rglob("*.?pp") if sign.search(x.read_text())]
    section = (
        (ROOT / "docs/architecture.md").read_text().split("## Processors")[1].split("\n## ")[0]
    )
    named = re.findall(r"^\| `([^`]+)`", section, re.MULTILINE)
    assert sorted(x.relative_to(SOURCES).as_posix() for x in files) == sorted(named)
