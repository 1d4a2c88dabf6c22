"""Runs `gpuscope tune`, and takes its patch as a user would."""

import json
import subprocess
from pathlib import Path

import jsonschema
from harness import ROOT, closed, valid_diagnosis

TUNING = jsonschema.Draft202012Validator(
    json.loads((ROOT / "schemas/tuning.schema.json").read_text(), object_hook=closed)
)


def tuning(folder="out"):
    report = json.loads(Path(folder, "report.json").read_text())
    TUNING.validate(report)
    valid_diagnosis({"schema": "gpuscope-diagnosis/1", "version": "", **report["diagnosis"]})
    return report


def tune(gpuscope, command, *flags, **options):
    return gpuscope.run("tune", "--out", "out", *flags, "--", *command, **options)


def tuned(gpuscope, command, *flags, **options):
    done = tune(gpuscope, command, *flags, **options)
    assert done.returncode == 0, done.stderr
    return tuning()


def trial(report, change):
    return next(x for x in report["trials"] if x["change"] == change)


def apply_patch(file="out/tune.patch", folder="."):
    subprocess.run(["git", "-C", folder, "apply", Path(file).resolve()], check=True)


def processes_of(script):
    def names_it(process):
        try:
            return str(script).encode() in (process / "cmdline").read_bytes()
        except OSError:
            return False

    return [x.name for x in Path("/proc").glob("[0-9]*") if names_it(x)]
