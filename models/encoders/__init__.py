"""Encoder layers. Each maps hidden states (N, input_width) and a `Layout` to (N, width), and has a `width`."""

from collections.abc import Callable
from functools import partial

from ..recipes import DILATIONS, Recipe
from .attention import SelfAttention
from .bilstm import BiLSTM
from .idcnn import IDCNN

# The layers that can follow the embeddings or a pretrained encoder, built from the input width and the recipe.
LAYERS: dict[str, Callable[[int, Recipe], BiLSTM | SelfAttention | IDCNN]] = {
    "bilstm": BiLSTM,
    "attention": SelfAttention,
    "idcnn": partial(IDCNN, dilations=DILATIONS["idcnn"]),
    "idcnn5": partial(IDCNN, dilations=DILATIONS["idcnn5"]),
}
