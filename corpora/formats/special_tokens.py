"""What BERT's preprocessing leaves in tagged data: special tokens, special tags and word pieces."""

import re

SPECIAL_TOKEN = re.compile(r"\[(CLS|SEP|PAD)\]|<(/?s|pad|[bes]os|cls|sep|start|stop|end)>", re.IGNORECASE)
# The tag of each word piece after a word's first.
WORD_PIECE_TAG = "X"
WORD_PIECE_PREFIX = "##"


def is_special_tag(text: str) -> bool:
    """Return whether `text` is a label that a model has besides O and its entity tags, such as `[SEP]` or `X`."""
    return text == WORD_PIECE_TAG or SPECIAL_TOKEN.fullmatch(text) is not None


def continues_word(previous_token: str, token: str) -> bool:
    """Return whether `token` can be a word piece that continues `previous_token`. Chinese characters never are."""
    boundary = previous_token[-1] + token[0]
    return token.startswith(WORD_PIECE_PREFIX) or (boundary.isascii() and boundary.isalnum())


def strip_piece_prefix(token: str) -> str:
    """Return `token` without `##`, unless it consists only of `#`."""
    return token.removeprefix(WORD_PIECE_PREFIX) if token.strip("#") else token
