"""The script behind `make gpu-check`. These tests need no GPU."""

import json
import re

from .check import STAGES, run_check


def test_check_reports_each_stage_and_continues_after_a_failure(tmp_path):
    junit = (
        '<a><testcase classname="m" name="x"/><testcase classname="m" name="y"><failure>1 != 2</failure></testcase></a>'
    )
    write_junit = f"import sys, pathlib; pathlib.Path(sys.argv[1]).write_text({junit!r}); sys.exit('one test failed')"
    stages = {"tests": (["-c", write_junit, "{junit_file}"], 60), "speed": (["-c", "print([3])"], 60)}
    assert not run_check(stages, tmp_path / "report.json", 120)
    report = json.loads((tmp_path / "report.json").read_text())
    tests, speed = report["stages"].values()
    assert (tests["status"], tests["output"].strip()) == ("failed", "one test failed")
    assert tests["result"] == {"m.x": "passed", "m.y": "failure: 1 != 2"}
    assert (speed["status"], speed["result"]) == ("passed", [3])
    assert not report["passed"] and "torch" in report["versions"]


def test_check_kills_a_stage_at_the_total_timeout_and_skips_the_rest(tmp_path):
    stages = {"hung": (["-c", "import time; time.sleep(600)"], 600), "later": (["-c", "print(1)"], 60)}
    assert not run_check(stages, tmp_path / "report.json", 0.2)
    entries = json.loads((tmp_path / "report.json").read_text())["stages"]
    assert [entry["status"] for entry in entries.values()] == ["timed out", "not run"]


def test_check_names_every_file_that_has_a_gpu_test(pytestconfig):
    root = pytestconfig.rootpath
    paths = [path for path in root.glob("tests/**/test_*.py") if re.search(rb"mark[.]gpu", path.read_bytes())]
    named = {argument for arguments, _ in STAGES.values() for argument in arguments if argument.startswith("tests/")}
    assert named == {path.relative_to(root).as_posix() for path in paths}
