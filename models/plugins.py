"""Import a custom encoder or head and digest its source. Only a name that the user supplied is ever imported."""

import ast
import sys
import sysconfig
from collections.abc import Collection, Iterator
from hashlib import sha256
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from ..corpora.errors import InputError


def import_class(name: str) -> type:
    """Import `package.module:Class`."""
    attribute = import_attribute(name)
    if not isinstance(attribute, type):
        raise InputError(f"{name} is not a class")
    return attribute


def import_attribute(name: str) -> Any:
    """Import `package.module:attribute` from the installed packages or the working directory."""
    module_name, _, attribute_name = name.partition(":")
    working_directory = str(Path.cwd())
    # Appended, so that a user's file cannot shadow a library.
    sys.path.append(working_directory)
    try:
        return getattr(import_module(module_name), attribute_name)
    except Exception as error:
        raise InputError(f"cannot import {name}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(working_directory)


def compute_source_digest(definitions: Collection[Any]) -> str:
    """Return the SHA-256 of the modules of some classes or functions, and of the user's modules that they import."""
    sources: dict[str, bytes] = {}
    pending = [sys.modules[definition.__module__] for definition in definitions]
    packages = {module.__name__.partition(".")[0] for module in pending}
    while pending:
        module = pending.pop()
        filename = getattr(module, "__file__", None)
        if module.__name__ in sources or not filename:
            continue
        source = Path(filename).read_bytes()
        sources[module.__name__] = source.replace(b"\r\n", b"\n")
        if filename.endswith(".py"):
            pending += [other for other in _find_imports(module, source) if _is_user_module(other, packages)]
    return sha256(b"\0".join(sources[name] for name in sorted(sources))).hexdigest()


def _find_imports(module: ModuleType, source: bytes) -> Iterator[ModuleType]:
    for node in ast.walk(ast.parse(source)):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (module.__package__ or not node.level):
            parent = resolve_name("." * node.level + (node.module or ""), module.__package__)
            names = [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
        yield from (sys.modules[name] for name in names if name in sys.modules)


def _is_user_module(module: ModuleType, packages: Collection[str]) -> bool:
    """Return whether `module` is in one of `packages`, or is neither installed nor in the standard library."""
    package = module.__name__.partition(".")[0]
    if package in packages:
        return True
    path = Path(getattr(module, "__file__", None) or "")
    is_installed = "site-packages" in path.parts or "dist-packages" in path.parts
    return not (package == "zhner" or is_installed or path.is_relative_to(sysconfig.get_path("stdlib")))
