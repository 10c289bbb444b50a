"""Make `HF_ENDPOINT` sufficient for downloading from a mirror of the Hugging Face Hub."""

import os


def route_downloads_to_mirror() -> None:
    """If a mirror is set, disable Xet, which fetches large files from Hugging Face's own storage with no fallback."""
    if os.environ.get("HF_ENDPOINT") and "HF_HUB_DISABLE_XET" not in os.environ:
        from huggingface_hub import constants

        # The library has already read the environment variable.
        constants.HF_HUB_DISABLE_XET = True
