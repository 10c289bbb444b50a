"""Create the network that a run starts from: random, pretrained, or initialized from an earlier checkpoint."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from ..corpora.errors import InputError
from ..corpora.spans import Sentence
from . import checkpoints, contracts, plugins
from .config import ModelConfig, TransformerConfig
from .custom_head import CustomHead
from .devices import CPU
from .encoders.custom import CustomEncoder, takes_argument
from .encoders.embeddings import CharacterEmbeddings
from .heads import HEADS
from .lexicon import Lexicon, read_lexicon
from .network import Network
from .recipes import INITIAL_SCALE, Recipe
from .vectors import read_vectors
from .vocabulary import Vocabulary


def create_network(
    recipe: Recipe,
    texts: Sequence[str],
    types: Iterable[str],
    device: torch.device = CPU,
    sentences: Sequence[Sentence] = (),
) -> Network:
    """Return a network for the training `texts` and entity `types`. torch's CPU seed determines its random weights.

    The head infers its options from `sentences`, the labelled training split.
    """
    config = _build_config(recipe, types, sentences)
    if recipe.init_from:
        network = _create_from_checkpoint(config, texts)
    elif recipe.is_pretrained:
        network = _create_from_pretrained(config, texts)
    else:
        network = _create_from_scratch(config, texts)
    return network.move_to(device)


def inspect_custom_classes(recipe: Recipe) -> str:
    """Import the recipe's custom classes, check their contracts, and return the digest of their source code."""
    source = plugins.compute_source_digest([plugins.import_class(name) for name in recipe.custom_classes])
    config = _build_config(
        recipe.model_copy(update={"source": source}), contracts.PROBE_TYPE_COUNTS, contracts.PROBE_SENTENCES
    )
    # Only the widths matter, so no pretrained weights are read.
    vocabulary = Vocabulary(bigrams=[] if recipe.bigrams else None, lexicon=Lexicon() if recipe.lexicon else None)
    transformer = None
    if recipe.init_from:
        initial_config = ModelConfig.read(recipe.init_from)
        vocabulary, transformer = initial_config.vocabulary, initial_config.transformer
    elif recipe.is_pretrained:
        from . import hub
        from .encoders import pretrained  # Importing transformers takes seconds.

        transformer, _ = pretrained.read_encoder_config(hub.locate_encoder(recipe.encoder))
    network = _build_network(config, vocabulary, transformer)
    if isinstance(network.head, CustomHead):
        network.head.check_contract()
    for layer in network.layers:
        if isinstance(layer, CustomEncoder):
            layer.check_contract(network.head)
    return source


def _create_from_scratch(config: ModelConfig, texts: Sequence[str]) -> Network:
    recipe = config.recipe
    characters, table = _read_initial_embeddings(recipe)
    vocabulary = _extend_vocabulary(Vocabulary().add_characters(characters), recipe, texts)
    network = _build_network(config, vocabulary)
    if characters:
        assert isinstance(network.base, CharacterEmbeddings)
        # Rescaled to the root mean square of the random rows, so that one learning rate suits any file.
        table *= INITIAL_SCALE / (table.square().mean().sqrt() or 1)
        network.base.tables[0].data[[vocabulary.characters[character] for character in characters]] = table
    return network


def _read_initial_embeddings(recipe: Recipe) -> tuple[list[str], Tensor]:
    """Return the characters that have pretrained embeddings, and those, shape (len(characters), embedding_size)."""
    if not recipe.embeddings_from:
        vectors = read_vectors(recipe.vectors) if recipe.vectors else {}
        return list(vectors), torch.from_numpy(np.array(list(vectors.values())))
    from . import hub
    from .encoders import pretrained  # Importing transformers takes seconds.

    with torch.random.fork_rng(devices=[]):
        characters, table = pretrained.read_character_embeddings(hub.locate_encoder(recipe.embeddings_from))
    return characters, _project_on_principal_components(table, recipe.embedding_size)


def _project_on_principal_components(rows: Tensor, component_count: int) -> Tensor:
    centered = rows.double() - rows.double().mean(0)
    components = torch.linalg.eigh(centered.T @ centered).eigenvectors[:, -component_count:]
    # An eigenvector's sign is arbitrary, and would otherwise depend on the LAPACK build.
    return (centered @ (components * components.sum(0).sign())).float()


def _create_from_pretrained(config: ModelConfig, texts: Sequence[str]) -> Network:
    from . import hub
    from .encoders import pretrained  # Importing transformers takes seconds.

    directory = hub.locate_encoder(config.recipe.encoder)
    transformer, vocabulary = pretrained.read_encoder_config(directory)
    vocabulary = _extend_vocabulary(vocabulary, config.recipe, texts)
    network = _build_network(config, vocabulary, transformer)
    assert isinstance(network.base, pretrained.PretrainedEncoder)
    network.base.load_weights(directory)
    return network


def _create_from_checkpoint(config: ModelConfig, texts: Sequence[str]) -> Network:
    """Copy every weight that still applies. New characters, new labels and a new CRF keep their random values."""
    recipe = config.recipe
    source = checkpoints.load_checkpoint(recipe.init_from, recipe.custom_classes)
    vocabulary = _extend_vocabulary(source.config.vocabulary, recipe, texts)
    network = _build_network(config, vocabulary, source.config.transformer)
    network.base.copy_weights(source.base.state_dict())
    if network.lexicon and source.lexicon:
        network.lexicon.copy_weights(source.lexicon.state_dict())
    contracts.copy_matching_weights(network.layers, source.layers)
    network.head.copy_weights(source.head)
    return network


def _build_config(recipe: Recipe, types: Iterable[str], sentences: Sequence[Sentence]) -> ModelConfig:
    """Return a configuration with an empty vocabulary."""
    head_class = CustomHead if recipe.head_class else HEADS[recipe.head]
    labels, options = head_class.build_labels(types, recipe), head_class.infer_options(sentences, recipe)
    return ModelConfig(recipe=recipe, labels=labels, vocabulary=Vocabulary(), head_options=options)


def _build_network(
    config: ModelConfig, vocabulary: Vocabulary, transformer: TransformerConfig | None = None
) -> Network:
    """Return a network with random weights."""
    recipe = config.recipe
    classes = {name: plugins.import_class(name) for name in recipe.custom_classes}
    if classes and plugins.compute_source_digest(classes.values()) != recipe.source:
        raise InputError(f"the source of {' or '.join(classes)} has changed since this command started. Run it again.")
    if recipe.encoder_class and takes_argument(classes[recipe.encoder_class], "texts"):
        vocabulary = vocabulary.replace(includes_text=True)
    return Network(config.model_copy(update={"vocabulary": vocabulary, "transformer": transformer}), classes)


def _extend_vocabulary(vocabulary: Vocabulary, recipe: Recipe, texts: Sequence[str]) -> Vocabulary:
    lexicon = vocabulary.lexicon
    if recipe.lexicon:
        lexicon = (lexicon or Lexicon()).replace_words(read_lexicon(recipe.lexicon))
    if lexicon:
        vocabulary = vocabulary.add_lexicon(lexicon, texts)
    if recipe.lexicon and vocabulary.lexicon and not vocabulary.lexicon.has_match("\n".join(texts)):
        raise InputError(f"no word of lexicon={recipe.lexicon} occurs in the training text. Check the file's format.")
    if recipe.is_pretrained:
        return vocabulary
    vocabulary = vocabulary.add_characters(texts, recipe.min_count)
    return vocabulary.add_bigrams(texts, recipe.bigram_min_count) if recipe.bigrams else vocabulary
