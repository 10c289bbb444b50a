"""Imports follow the layers of docs/architecture.md."""

import ast
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[1]
# From the lowest layer to the highest.
LAYERS = [
    ["corpora"],
    ["models"],
    ["bench.console", "bench.measurement", "bench.networking"],
    ["bench.metrics"],
    ["bench.store"],
    ["bench.training"],
    ["bench.launch"],
    ["bench.reporting"],
    ["bench.tables"],
    ["bench.experiments", "bench.external", "bench.serving"],
    ["bench.speed"],
    ["bench.commands"],
    ["bench.cli", "bench.__init__", "bench.__main__"],
    ["dashboard"],
]


def get_layer(module):
    (layer,) = [
        index for index, names in enumerate(LAYERS) for name in names if f"{module}.".startswith(f"zhner.{name}.")
    ]
    return layer


def list_relative_imports(path):
    package = ".".join(["zhner", *path.parent.parts])
    for node in ast.walk(ast.parse((ROOT / path).read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.level:
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{parent}.{alias.name}" for alias in node.names)


def test_no_module_imports_from_a_higher_layer():
    packages = ("corpora", "models", "bench", "dashboard")
    paths = [path.relative_to(ROOT) for package in packages for path in (ROOT / package).rglob("*.py")]
    modules = {path: ".".join(["zhner", *path.with_suffix("").parts]) for path in paths}
    imports = [(module, name) for path, module in modules.items() for name in list_relative_imports(path)]
    assert len(imports) > 500
    assert [(module, name) for module, name in imports if get_layer(name) > get_layer(module)] == []
