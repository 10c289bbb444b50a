"""A Hugging Face token classifier as a `Predictor`. None of a repository's code is ever run."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers.configuration_utils import PreTrainedConfig
from transformers.models.auto import CONFIG_MAPPING, AutoConfig, AutoModelForTokenClassification

from ..corpora.errors import InputError
from ..corpora.limits import check_length
from ..corpora.spans import Prediction
from .cpu.threads import fork_safe, get_thread_count, parallel_for_each
from .devices import DTYPES, autocast, resolve_device, select_precision
from .encoders.pretrained import CODE_KEY_PATTERN, load_quietly, load_tokenizer, substitute_layers
from .hub import locate_classifier
from .ops.backend import select_backend, set_backend
from .ops.cpu_int16_linear import HAS_AVX2, IS_INT16_FASTER, copy_with_int16_layers
from .ops.weight_cache import enable_weight_cache
from .tagger import batch_by_length
from .token_labels import LabelDecoder, LabelledToken
from .windows import split_into_windows

# Tokens in a padded batch. A CPU reaches its peak with few, and a small batch has less padding.
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 384, 16384
# Attention needs memory in proportion to the square of the window.
_MAX_WINDOW_TOKENS = 2048
# A window is recomputed in float32 if int16 leaves two labels of a token closer than this, in logits.
_MIN_INT16_MARGIN = 0.03
# Weights that a checkpoint may have left over from pretraining.
_UNUSED_WEIGHT_PATTERN = re.compile(r"pooler|position_ids|^(cls|lm_head)\.")
# The marks with which SentencePiece and byte-level BPE write a space.
_SPACE_MARKS = ("▁", "Ġ")


class TokenClassifier:
    """The classifier `name`, which is a Hub name or a directory.

    `precision` is as in `select_classifier_precision`, and `aggregation` as in `LabelDecoder`.
    """

    def __init__(
        self, name: str | Path, device: str | torch.device = "cpu", precision: str = "auto", aggregation: str = "simple"
    ) -> None:
        self.device = resolve_device(device)
        self.precision = select_classifier_precision(precision, self.device)
        self._float_precision = self.precision.replace("int16", "fp32")
        self.model_names = [Path(name).resolve().name if Path(name).is_dir() else str(name)]
        directory = locate_classifier(str(name))
        config, self._decoder = read_classifier_config(directory, aggregation)
        self.types = self._decoder.types
        with load_quietly(directory):
            self._tokenizer = load_tokenizer(directory, config.model_type)
        if not self._tokenizer.is_fast or len(self._tokenizer) <= len(self._tokenizer.all_special_ids):
            raise InputError(f"{directory} has no tokenizer that gives offsets. Add its tokenizer.json or vocab.txt.")
        self.model = _load_model(directory, config)
        self._int16_model = copy_with_int16_layers(self.model) if self.precision == "int16" else None
        _optimize_model(self.model, self.device, DTYPES[self._float_precision])
        self._prefix_ids, self._suffix_ids = _find_special_ids(self._tokenizer)
        self._window_size = self._get_max_tokens() - len(self._prefix_ids) - len(self._suffix_ids)

    @fork_safe
    def predict(self, texts: Iterable[str]) -> list[Prediction]:
        """Return one prediction for each of `texts`, in the same order. Long texts are split into windows."""
        if isinstance(texts, str):
            raise TypeError("predict takes a list of texts: call predict([text]) for one")
        texts = list(texts)
        if not texts:
            return []
        check_length("predict", max(texts, key=len))
        # The tokenizer rejects a lone surrogate. Its replacement is one character too, so offsets are unchanged.
        valid_texts = [text.encode(errors="replace").decode() for text in texts]
        encodings = self._tokenizer(valid_texts, add_special_tokens=False, verbose=False).encodings
        text_windows, sequences = [], []
        for encoding in encodings:
            token_ids = tuple(encoding.ids)
            text_windows.append(split_into_windows(len(token_ids), self._window_size))
            sequences += [token_ids[window.start : window.end] for window in text_windows[-1]]
        labels_by_sequence = self._classify_sequences(list(dict.fromkeys(sequences)))
        window_labels = (labels_by_sequence[sequence] for sequence in sequences)
        predictions = []
        for text, encoding, windows in zip(texts, encodings, text_windows, strict=True):
            labels = chain.from_iterable(
                [
                    next(window_labels)[window.keep_start - window.start : window.keep_end - window.start]
                    for window in windows
                ]
            )
            token_fields = zip(encoding.tokens, encoding.offsets, encoding.word_ids, labels, strict=True)
            tokens = [
                LabelledToken(start, end, word_index, label_id, probability)
                for token, (start, end), word_index, (label_id, probability) in token_fields
                if token not in _SPACE_MARKS
            ]
            predictions.append(Prediction(text, self._decoder.decode(text, tokens)))
        return predictions

    def _classify_sequences(
        self, sequences: Sequence[tuple[int, ...]]
    ) -> dict[tuple[int, ...], list[tuple[int, float]]]:
        """Return each token's label ID and its probability, for each of the distinct `sequences` of token IDs."""
        is_cpu = self.device.type == "cpu"
        batches = list(batch_by_length(sequences, _CPU_BATCH_TOKENS if is_cpu else _GPU_BATCH_TOKENS))
        labels_by_sequence: dict[tuple[int, ...], list[tuple[int, float]]] = {(): []}

        def classify_batch(indices: list[int]) -> None:
            batch = [sequences[index] for index in indices]
            labels_by_sequence.update(zip(batch, self._classify_batch(batch), strict=True))

        # With one batch for each thread, no thread waits for another after every operator.
        if is_cpu and len(batches) >= 2 * get_thread_count():
            parallel_for_each(classify_batch, batches)
        else:
            for indices in batches:
                classify_batch(indices)
        return labels_by_sequence

    @torch.inference_mode()
    def _classify_batch(self, sequences: Sequence[tuple[int, ...]]) -> list[list[tuple[int, float]]]:
        rows = [torch.tensor([*self._prefix_ids, *sequence, *self._suffix_ids]) for sequence in sequences]
        input_ids = nn.utils.rnn.pad_sequence(rows, True, self._tokenizer.pad_token_id or 0)
        mask = torch.arange(input_ids.shape[1]) < torch.tensor(list(map(len, rows)))[:, None]
        logits = self._compute_logits(input_ids.to(self.device), mask.to(self.device))
        probabilities, label_ids = logits[:, len(self._prefix_ids) :].float().softmax(-1).max(-1)
        return [
            list(zip(row_ids[: len(sequence)], row_probabilities, strict=False))
            for sequence, row_ids, row_probabilities in zip(
                sequences, label_ids.tolist(), probabilities.tolist(), strict=True
            )
        ]

    def _compute_logits(self, input_ids: Tensor, mask: Tensor) -> Tensor:
        """Return (windows, tokens, labels) for padded `input_ids`. `mask` is false at the padding."""
        if self._int16_model is None:
            with autocast(self._float_precision, self.device):
                return self.model(input_ids=input_ids, attention_mask=mask.long()).logits
        logits = self._int16_model(input_ids=input_ids, attention_mask=mask.long()).logits
        best_logits = logits.topk(min(2, logits.shape[-1])).values
        is_near_tie = ((best_logits[..., 0] - best_logits[..., -1] < _MIN_INT16_MARGIN) & mask).any(1)
        if is_near_tie.any():
            logits[is_near_tie] = self.model(input_ids[is_near_tie], attention_mask=mask[is_near_tie].long()).logits
        return logits

    def _get_max_tokens(self) -> int:
        # RoBERTa's family counts positions from its padding id plus 1.
        first_position = getattr(getattr(self.model.base_model, "embeddings", None), "padding_idx", -1) + 1
        position_count = getattr(self.model.config, "max_position_embeddings", -1) - first_position
        return min(
            limit for limit in (position_count, self._tokenizer.model_max_length, _MAX_WINDOW_TOKENS) if limit > 0
        )


def select_classifier_precision(requested: str, device: torch.device) -> str:
    """Like `select_precision`, with `int16`, which `auto` prefers to `fp32` on a CPU where it is faster."""
    if requested == "int16":
        if not (HAS_AVX2 and device.type == "cpu"):
            raise InputError("precision int16 needs a CPU with AVX2. Choose auto, or --device cpu.")
        return requested
    precision = select_precision(requested, device)
    return "int16" if (requested, precision, device.type) == ("auto", "fp32", "cpu") and IS_INT16_FASTER else precision


def read_classifier_config(directory: Path, aggregation: str) -> tuple[PreTrainedConfig, LabelDecoder]:
    """Return the configuration without the keys that can name code. Raises `InputError` for any other kind of model."""
    with load_quietly(directory):
        settings, _ = PreTrainedConfig.get_config_dict(directory)
        architectures = settings.get("architectures") or []
        if architectures and not any(name.endswith("ForTokenClassification") for name in architectures):
            raise InputError(
                f"it is a {architectures[0]}, not a token classifier. Fine-tune an encoder with `zhner run --model "
                "bert-crf --set encoder=NAME`, or serve a language model and pass --base-url to `zhner evaluate`."
            )
        if settings.get("model_type") not in CONFIG_MAPPING:
            raise InputError(
                f"transformers has no model type {settings.get('model_type')!r}, and remote code is not run"
            )
        settings = {key: value for key, value in settings.items() if not CODE_KEY_PATTERN.search(key)}
        config = AutoConfig.for_model(**settings)
        labels = [label for _, label in sorted((config.id2label or {}).items())]
        return config, LabelDecoder(labels, aggregation)


def _load_model(directory: Path, config: PreTrainedConfig) -> Any:
    with load_quietly(directory):
        try:
            model, report = AutoModelForTokenClassification.from_pretrained(
                directory, config=config, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
            )
        except (SafetensorError, RuntimeError, UnpicklingError) as error:
            raise InputError(f"its weights are damaged, or do not match config.json ({error})") from error
        # transformers would initialize a missing layer at random, and skip one that it does not know, such as a CRF.
        if missing := report["missing_keys"]:
            raise InputError(f"it lacks {len(missing)} of its weights, such as {min(missing)}")
        if unused := [name for name in report["unexpected_keys"] if not _UNUSED_WEIGHT_PATTERN.search(name)]:
            raise InputError(f"{type(model).__name__} has no layer for its weight {min(unused)}")
    return model.eval()


def _optimize_model(model: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
    substitute_layers(model)
    set_backend(model.to(device), select_backend(device))
    enable_weight_cache(model.eval())
    for module in model.modules():
        if isinstance(module, nn.Linear):  # Autocast would round the weights on every call.
            module.to(dtype)


def _find_special_ids(tokenizer: Any) -> tuple[list[int], list[int]]:
    """Return the IDs of the tokens that `tokenizer` adds before a text, and of those that it adds after it."""
    (encoding,) = tokenizer(["a"]).encodings
    text_indices = [index for index, sequence_id in enumerate(encoding.sequence_ids) if sequence_id is not None]
    return encoding.ids[: text_indices[0]], encoding.ids[text_indices[-1] + 1 :]
