"""Write a network as an ONNX graph, with its vocabulary and decoding data."""

import json
import sys
import unicodedata
from functools import cache
from hashlib import sha256
from pathlib import Path

from ...corpora.characters import fold_character
from ...corpora.errors import InputError
from ..network import Network
from ..vocabulary import Vocabulary
from .config import CHARACTER_IDS_FILE, GRAPH_FILE, ExportConfig
from .graph import trace_network
from .quantization import quantize_graph

# protobuf's limit, less some room for the nodes.
_MAX_GRAPH_BYTES = 2**31 - 2**24


def write_export(network: Network, directory: Path, use_int8: bool = False) -> ExportConfig:
    """Write a network with built-in layers to the existing `directory`. `network` cannot predict afterwards."""
    parameter_count, window = sum(parameter.numel() for parameter in network.parameters()), network.window
    if parameter_count * (1 if use_int8 else 4) > _MAX_GRAPH_BYTES:
        hint = "" if use_int8 else " Try --int8."
        raise InputError(f"{parameter_count:,} parameters do not fit in an ONNX file, whose limit is 2 GiB.{hint}")
    model = trace_network(network)
    if use_int8:
        quantize_graph(model)
    graph_bytes = model.SerializeToString()
    (directory / GRAPH_FILE).write_bytes(graph_bytes)
    character_ids = json.dumps(_resolve_character_ids(network.config.vocabulary), ensure_ascii=False)
    (directory / CHARACTER_IDS_FILE).write_text(character_ids, encoding="utf-8", errors="backslashreplace")
    config = ExportConfig(
        precision="int8" if use_int8 else "fp32",
        graph_sha256=sha256(graph_bytes).hexdigest(),
        parameter_count=parameter_count,
        window=window,
        lookahead=network.head.lookahead,
        decoding=network.head.describe_decoding(),
        model=network.config,
    )
    config.write(directory)
    return config


def _resolve_character_ids(vocabulary: Vocabulary) -> dict[str, int]:
    """Return the id of every character that is not unknown, so that another language needs no Unicode normalization."""
    characters = [*_list_variant_characters(), *vocabulary.characters]
    ids = vocabulary.encode_characters(characters).tolist()
    return {character: index for character, index in zip(characters, ids, strict=True) if index != vocabulary.unknown}


@cache
def _list_variant_characters() -> list[str]:
    """Return a superset of the characters that `Vocabulary` may look up under another form."""
    return [
        character
        for character in map(chr, range(sys.maxunicode + 1))
        if (category := unicodedata.category(character))[0] != "C"
        and (category != "Lo" or fold_character(character) != character)
    ]
