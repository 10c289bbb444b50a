"""Import the seqeval check before training starts, so that the import never competes with a run on another device."""

import sys
from importlib import import_module

from ...corpora.garbage_collection import disable_garbage_collection


@disable_garbage_collection()
def preload_seqeval_check() -> None:
    """`evaluate` imports the pipelines of `transformers` if it can, which takes seconds, for classes that are unused.

    Call this only from the command's main thread, since it hides `transformers` from the whole process meanwhile.
    """
    import_module("datasets")  # It remembers whether `transformers` is installed.
    loaded_module = sys.modules.get("transformers")
    if not loaded_module:
        sys.modules["transformers"] = None  # pyright: ignore[reportArgumentType]
    try:
        import_module("..metrics.seqeval_check", __package__)
    finally:
        if not loaded_module:
            del sys.modules["transformers"]
