"""--help, --version and the shells' completion."""

import os
import re
import shlex
import shutil
import subprocess

import pytest
from harness import refusal, write

COMMANDS = ["bench", "profile", "tune", "analyze", "report", "compare", "info", "completion"]


def flags_in_help(gpuscope, command):
    options = gpuscope.run(command, "--help").stdout.split("OPTIONS:")[1].split("Examples:")[0]
    return set(re.findall(r"(?:^  (?:-h,)? +|, )(--[a-z-]+)", options, re.M))


def test_the_version_is_the_packages(gpuscope, python):
    version = python.ask("say(gpuscope.__version__)")
    assert gpuscope.run("--version").stdout == f"gpuscope {version}\n"


def test_the_overview_lists_every_command(gpuscope):
    listed = gpuscope.run("--help").stdout.split("SUBCOMMANDS:")[1].split("Examples:")[0]
    assert re.findall(r"^  ([a-z]+)", listed, re.M) == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_has_whole_examples_with_flags_that_exist(gpuscope, command):
    examples = gpuscope.run(command, "--help").stdout.split("Examples:\n")[1].strip().splitlines()
    known = flags_in_help(gpuscope, command)
    assert len(examples) >= 2
    for example in examples:
        ours = example.split(f"gpuscope {command}")[1].split(" -- ")[0]
        assert set(re.findall(r"--[a-z-]+", ours)) <= known


def offers(gpuscope, shell, line):
    """What the shell offers for the last word of the line."""
    if not shutil.which(shell):
        pytest.skip(f"no {shell}")
    write("script", gpuscope.run("completion", shell).stdout)
    if shell == "fish":
        code = f"source ./script; complete -C {shlex.quote('gpuscope ' + line)}"
    else:
        words = ["gpuscope", *line.split(" ")]
        code = f"source ./script; COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}; "
        code += "_gpuscope; printf '%s\\n' ${COMPREPLY[@]}"
    answer = subprocess.check_output([shell, "-c", code], text=True)
    return {offer.split("\t")[0] for offer in answer.splitlines() if offer}


@pytest.mark.parametrize("shell", ["bash", "fish"])
def test_completion(gpuscope, shell):
    assert offers(gpuscope, shell, "comp") == {"compare", "completion"}
    assert offers(gpuscope, shell, "bench --preset qu") == {"quick"}
    assert offers(gpuscope, shell, "bench --skip max") == {"maxbatch", "maxseq"}
    assert offers(gpuscope, shell, "completion z") == {"zsh"}
    for command in COMMANDS:
        assert offers(gpuscope, shell, f"{command} --") == flags_in_help(gpuscope, command)


def test_bash_completes_lists_and_leaves_the_profiled_program_alone(gpuscope):
    assert offers(gpuscope, "bash", "bench --only gemm,pc") == {"gemm,pcie"}
    assert "xargs" in offers(gpuscope, "bash", "profile -- xar")
    assert offers(gpuscope, "bash", "profile -- python --") == set()


def test_zsh_takes_the_script(gpuscope):
    if not shutil.which("zsh"):
        pytest.skip("no zsh")
    write("script", gpuscope.run("completion", "zsh").stdout)
    code = "source ./script; print $_comps[gpuscope]"
    done = subprocess.run(
        ["zsh", "-fc", code],
        env={"HOME": ".", "PATH": os.environ["PATH"]},
        capture_output=True,
        check=True,
    )
    assert (done.stderr, done.stdout.split()[-1]) == (b"", b"_gpuscope")


def test_an_unknown_shell(gpuscope):
    assert "did you mean bash?" in refusal(gpuscope.run("completion", "bsah"))
