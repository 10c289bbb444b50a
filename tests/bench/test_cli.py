"""The entry point's behavior that belongs to no single command."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from zhner.bench.cli import main


def test_version_prints_the_package_version_without_heavy_imports():
    pyproject = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))
    command = [sys.executable, "-X", "importtime", "-m", "zhner.bench", "--version"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert process.stdout == f"zhner {pyproject['project']['version']}\n"
    imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "zhner.bench.cli" in imported_modules
    assert not imported_modules & {"torch", "numba", "transformers", "datasets", "evaluate", "streamlit"}


def test_main_suggests_the_nearest_command_for_a_misspelling(capsys):
    with pytest.raises(SystemExit) as raised:
        main(["tabel"])
    assert raised.value.code == 2
    assert "maybe you meant 'table'" in capsys.readouterr().err


def test_process_that_imported_a_nanobind_extension_exits_silently():
    pytest.importorskip("triton")
    code = "import triton; from zhner.bench.cli import main; main()"
    process = subprocess.run([sys.executable, "-c", code, "--version"], capture_output=True, text=True, check=True)
    assert process.stderr == ""


def run_in_shell(script, directory):
    """Run `script`, in which `zhner` is this package, and return the process."""
    prefix = f'zhner() {{ "{sys.executable}" -m zhner.bench "$@"; }}; '
    return subprocess.run(["sh", "-c", prefix + script], cwd=directory, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("ulimit -f 20; export PYTHONUNBUFFERED=1; zhner convert sample > output", "write the output: File too large"),
        ("zhner run --help > /dev/full", "write the output: No space left on device"),
        ("zhner convert sample >&-", "write the output: stdout is closed"),
        ("zhner predict run <&-", "read stdin: it is closed. Pass --input FILE or --text."),
    ],
)
def test_main_reports_an_unusable_stream(tmp_path, script, message):
    process = run_in_shell(script, tmp_path)
    assert (process.returncode, process.stderr) == (2, f"error: cannot {message}\n")


def test_main_writes_its_output_file_with_every_stream_closed(run_cli, tmp_path):
    assert run_in_shell("zhner convert sample --output output <&- >&- 2>&-", tmp_path).returncode == 0
    assert (tmp_path / "output").read_text(encoding="utf-8") == run_cli("convert", "sample")[0]
