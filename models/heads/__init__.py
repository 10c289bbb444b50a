"""Heads: what a network predicts from the encoder's output, how it is trained and how it is decoded."""

from .base import Head
from .crf import CRFHead
from .softmax import SoftmaxHead
from .span import SpanHead

# By the suffix of a model's name.
HEADS: dict[str, type[Head]] = {"crf": CRFHead, "softmax": SoftmaxHead, "span": SpanHead}
