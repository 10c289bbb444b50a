"""Fetch a built-in corpus's files from their upstream URL, a mirror or a directory, and verify their checksums."""

import logging
import os
from hashlib import sha256
from http.client import HTTPException
from pathlib import Path
from string import punctuation
from urllib.parse import quote, urlsplit
from urllib.request import urlopen

from .catalog import CorpusSource, SourceFile
from .errors import InputError
from .storage import write_atomically

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 30
_MAX_DOWNLOAD_BYTES = 256 * 2**20


def fetch_file(source: CorpusSource, file: SourceFile, may_download: bool = True) -> bytes:
    """Return the verified content of `file`. Downloads are cached in `zhner/` under `HF_HOME`."""
    if not source.base_url:
        return (Path(__file__).parent / "data" / file.name).read_bytes()
    upstream_url, relative_path = f"{source.base_url}/{file.name}", f"{source.name}/{file.name}"
    data_location = os.environ.get("ZHNER_DATA", "")
    is_directory = bool(data_location) and not data_location.startswith(("http://", "https://"))
    path = (Path(data_location).expanduser() if is_directory else get_cache_directory()) / relative_path
    if path.is_file():
        data = path.read_bytes()
        _verify_checksum(data, file, str(path), f"Replace it with an exact copy of {upstream_url}")
        return data
    advice = f"Download {upstream_url} manually and save it as {path}"
    if is_directory:
        raise InputError(f"ZHNER_DATA={data_location} does not contain {relative_path}. {advice}")
    if not may_download:
        raise InputError(f"{source.name} has not been downloaded. Run `zhner corpus {source.name}` to fetch it.")
    url = f"{data_location.rstrip('/')}/{relative_path}" if data_location else upstream_url
    advice += f"\nOr set ZHNER_DATA to a directory or mirror URL that contains {relative_path}"
    log.info("Downloading %s. %s %s", url, source.citation, source.terms)
    try:
        with urlopen(_encode_url(url), timeout=_TIMEOUT_SECONDS) as response:
            data = response.read(_MAX_DOWNLOAD_BYTES)
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(f"cannot download {url} ({error}). {advice}") from error
    _verify_checksum(data, file, url, advice)
    _write_cache_file(path, data)
    return data


def _encode_url(url: str) -> str:
    """Return `url` in ASCII, as a browser sends it: the host in IDNA, and the path percent-encoded."""
    parts = urlsplit(url)
    return quote(parts._replace(netloc=parts.netloc.encode("idna").decode()).geturl(), safe=punctuation)


def get_cache_directory() -> Path:
    """Return `zhner/` under `HF_HOME`."""
    from huggingface_hub.constants import HF_HOME

    return Path(HF_HOME) / "zhner"


def _verify_checksum(data: bytes, file: SourceFile, location: str, advice: str) -> None:
    checksum = sha256(data).hexdigest()
    if checksum != file.sha256:
        raise InputError(f"{location} is truncated or modified: sha256={checksum}, expected {file.sha256}. {advice}")


def _write_cache_file(path: Path, data: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(data)
    except OSError as error:
        raise InputError(f"cannot cache the download in {path.parent}: {error.strerror}") from error
