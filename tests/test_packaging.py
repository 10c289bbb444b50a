import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_wheel_lists_every_package():
    setuptools = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]
    sources = [path for top in setuptools["package-dir"].values() for path in (ROOT / top).rglob("*.py")]
    packages = {".".join(["zhner", *path.parent.relative_to(ROOT).parts]) for path in sources}
    assert packages | {"zhner.published"} == set(setuptools["packages"])


def test_runtime_group_has_the_version_ranges_of_the_full_install():
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    extras = pyproject["project"]["optional-dependencies"]
    full_install = {*pyproject["project"]["dependencies"], *extras["export"], *extras["serve"]}
    assert set(pyproject["dependency-groups"]["runtime"]) < full_install


@pytest.mark.parametrize(
    ("module", "forbidden"),
    [
        ("zhner.bench.cli", {"torch", "datasets", "evaluate"}),
        ("zhner.corpora.hf_dataset", {"torch"}),
        ("zhner.bench.speed.baselines", {"numba"}),
        ("zhner.dashboard.server", {"torch", "datasets"}),
        ("zhner.models.torch_runtime", {"accelerate", "onnxruntime", "transformers", "zhner.bench"}),
        ("zhner.models.tagger", {"accelerate", "datasets", "onnxruntime", "streamlit", "torch", "zhner.bench"}),
    ],
)
def test_module_defers_heavy_imports(module, forbidden):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert module in loaded
    assert not forbidden & set(loaded)
