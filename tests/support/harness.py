import gzip
import json
import os
import subprocess
import time
from pathlib import Path

import jsonschema
import pytest
from causes import STALLS as STALLS

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("GPUSCOPE_BUILD_DIR", "build")


def closed(schema):
    """Users' copy lets later versions add keys; the tests allow none that it does not describe."""
    if "object" in schema.get("type", "") and {"properties", "patternProperties"} & set(schema):
        schema["additionalProperties"] = False
    return schema


SCHEMA = json.loads((ROOT / "schemas/bench-report.schema.json").read_text(), object_hook=closed)
DIAGNOSIS = jsonschema.Draft202012Validator(
    json.loads((ROOT / "schemas/diagnosis.schema.json").read_text(), object_hook=closed)
)
FLEET = jsonschema.Draft202012Validator(
    json.loads((ROOT / "schemas/fleet.schema.json").read_text(), object_hook=closed)
)
CAPTURES = ROOT / "tests/data/captures"
# The cheapest run there is, for tests that are not about the figures.
BRIEF = ("--only", "accuracy", "--deterministic")
x86_only = pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs x86-64")


class Program:
    def __init__(self, prefix):
        self.path = prefix / "bin/gpuscope"

    def run(self, *arguments, env=None, **options):
        return subprocess.run(
            [self.path, *arguments],
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
            **options,
        )

    def bench(self, *arguments, **options):
        """The report of a run that must succeed."""
        done = self.run("bench", "--json", *arguments, **options)
        assert done.returncode == 0, done.stderr
        return valid(json.loads(done.stdout))

    def analyze(self, *arguments, **options):
        """The diagnosis of captures that must be readable."""
        done = self.run("analyze", "--json", "--out", "analysis", *arguments, **options)
        assert done.returncode == 0, done.stderr
        return valid_diagnosis(json.loads(done.stdout))

    def judge(self, report, *arguments):
        """A report as `gpuscope report` appraises it."""
        done = self.run("report", save(report), "--json", *arguments)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


def recorded(name="h100"):
    return json.loads((ROOT / "tests/data" / f"{name}.json").read_text())


def save(report, name="run.json"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(report))
    return path


def scaled(report, factor, *sections):
    """With these sections' figures multiplied, and their intervals too."""
    for one in report["cases"]:
        if one["section"] in sections:
            for key in filter(one.get, ("value", "ci_low", "ci_high")):
                one[key] *= factor
            if one["sustained"]:
                one["sustained"]["value"] *= factor
    return report


def fake_libraries(*names, cuda_version=99000):
    env = {"LD_LIBRARY_PATH": ":".join(str(BUILD / "tests/fakes" / name) for name in names)}
    return {**env, "FAKE_CUDA_VERSION": str(cuda_version)} if cuda_version else env


def assert_nulls_have_reasons(value):
    if isinstance(value, list):
        for item in value:
            assert_nulls_have_reasons(item)
    if isinstance(value, dict):
        for key, item in value.items():
            assert (item is None) == (f"{key}_reason" in value), key
            assert_nulls_have_reasons(item)


def valid(report):
    jsonschema.validate(report, SCHEMA)
    assert_nulls_have_reasons(
        {k: v for k, v in report.items() if k not in ("meta", "cases", "health", "sections")}
    )
    return report


def valid_diagnosis(report):
    DIAGNOSIS.validate({**report, "typical_step": report["typical_step"][:5]})
    assert not report["time"] or abs(sum(part["share"] for part in report["time"]) - 1) < 1e-9
    return report


def holds(new, old):
    """Whether all of `old` is still there. Keys may have been added."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], item) for key, item in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def until(attempt):
    """The first result that is true. The limit only keeps a failure from hanging."""
    deadline_s = time.monotonic() + 100
    while not (result := attempt()):
        assert time.monotonic() < deadline_s
        time.sleep(0.005)
    return result


def refusal(done):
    """The one sentence with which a command was refused."""
    assert done.returncode == 2, done.stderr
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    assert line.startswith("gpuscope: ")
    return line


def case(report, section, name):
    return next(x for x in report["cases"] if (x["section"], x["name"]) == (section, name))


def saved_by(finding):
    return 1 - 1 / finding["speedup"]


def found(diagnosis):
    return [finding["cause"] for finding in diagnosis["findings"]]


def write(name, contents):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def unzipped(capture):
    return gzip.decompress((CAPTURES / capture).read_bytes())
