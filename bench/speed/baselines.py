"""The baselines' training and prediction loops. `usual` follows the tutorials, and `tuned` optimizes it by hand.

They must not use zhner's layers or kernels: they are the reference for both its speed and its predictions.
"""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ...corpora.schemes import TagSet
from ...corpora.spans import Span
from ...models.checkpoint_paths import WEIGHTS_FILE, find_checkpoint
from ...models.config import ModelConfig
from ...models.devices import DTYPES, autocast
from ...models.gold_tags import encode_gold_tags
from ...models.vocabulary import Ids
from ..training.job import Job
from .baseline_network import BaselineNetwork
from .sampling import get_prediction_batch_size

# The default `ignore_index` of `cross_entropy`.
_IGNORE_INDEX = -100


class Baseline:
    """A baseline network, loaded from the checkpoint in `job.directory`."""

    def __init__(self, job: Job, is_tuned: bool) -> None:
        self.job, self.is_tuned, self.device = job, is_tuned, torch.device(job.setup.device)
        self.precision = job.setup.precision if is_tuned else "fp32"
        self.config = ModelConfig.read(job.directory)
        self.tagset = TagSet(self.config.labels)
        weights = load_file(find_checkpoint(job.directory) / WEIGHTS_FILE)
        self.network = BaselineNetwork(self.config, weights, is_tuned, self.device).to(self.device)
        if is_tuned:
            # cuDNN's attention builds a kernel for each new shape.
            torch.backends.cuda.enable_cudnn_sdp(False)

    def encode_texts(self, texts: Sequence[str]) -> Tensor:
        """Return the ids of the concatenated `texts`, shape (character_count, feature_count)."""
        return torch.from_numpy(np.stack(list(self.config.vocabulary.encode(texts).values()), axis=1))

    def compute_emissions(self, sentence_ids: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the emissions, shape (batch_size, max_length, tag_count), and their mask (batch_size, max_length)."""
        lengths = torch.tensor([len(ids) for ids in sentence_ids])
        mask = self._pad_to_device([torch.ones(len(ids), dtype=torch.bool) for ids in sentence_ids])
        with autocast(self.precision, self.device):
            return self.network(self._pad_to_device(sentence_ids), mask, lengths), mask

    def _pad_to_device(self, sequences: Sequence[Tensor]) -> Tensor:
        return pad_sequence(list(sequences), batch_first=True).to(self.device, non_blocking=self.is_tuned)


class BaselineTrainer(Baseline):
    def __init__(self, job: Job, is_tuned: bool) -> None:
        super().__init__(job, is_tuned)
        sentences = [sentence for sentence in job.corpus.train if sentence.text]
        self._ids = self.encode_texts([sentence.text for sentence in sentences])
        self._tags = torch.from_numpy(encode_gold_tags(sentences, self.tagset, job.corpus.type_counts))
        self._offsets = [0, *accumulate(len(sentence.text) for sentence in sentences)]
        recipe = job.recipe
        module_rates = {"base": recipe.encoder_lr if recipe.is_pretrained else recipe.lr, "crf": recipe.crf_lr}
        parameters_by_lr: dict[float, list[Tensor]] = {}
        for name, parameter in self.network.named_parameters():
            parameters_by_lr.setdefault(module_rates.get(name.partition(".")[0], recipe.lr), []).append(parameter)
        parameter_groups = [{"params": parameters, "lr": lr} for lr, parameters in parameters_by_lr.items()]
        # Here and in `train_batches`, None leaves the choice to torch, as the tutorials do.
        self.optimizer = torch.optim.AdamW(parameter_groups, fused=is_tuned or None)
        self.scaler = torch.GradScaler(self.device.type, enabled=self.precision == "fp16")

    def train_batches(self, batches: Sequence[Ids]) -> None:
        """Make one update for each batch of sentence indices."""
        network, optimizer, scaler = self.network.train(), self.optimizer, self.scaler
        for indices in batches:
            rows = [slice(self._offsets[index], self._offsets[index + 1]) for index in indices.tolist()]
            emissions, mask = self.compute_emissions([self._ids[sentence_rows] for sentence_rows in rows])
            tags = self._pad_to_device([self._tags[sentence_rows] for sentence_rows in rows])
            if network.crf is None:
                loss = nn.functional.cross_entropy(emissions.mT, tags.masked_fill(~mask, _IGNORE_INDEX))
            else:
                loss = -network.crf(emissions, tags, mask, reduction="mean")
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(network.parameters(), self.job.recipe.clip, foreach=self.is_tuned or None)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()


class BaselineTagger(Baseline):
    """Unlike zhner's `Tagger`, it computes no confidences."""

    def __init__(self, job: Job, is_tuned: bool) -> None:
        super().__init__(job, is_tuned)
        self.network.eval()
        if job.recipe.is_pretrained:
            self.network.base.to(DTYPES[self.precision])

    @torch.inference_mode()
    def predict(self, texts: Sequence[str]) -> list[list[Span]]:
        """Return the entities of each text. The tuned baseline batches the texts in order of length."""
        batch_size = get_prediction_batch_size(self.job) if self.is_tuned else self.job.recipe.batch_size
        order = np.argsort([len(text) for text in texts]).tolist() if self.is_tuned else range(len(texts))
        tag_sequences = chain.from_iterable(
            self._decode_tags([texts[index] for index in order[start : start + batch_size]])
            for start in range(0, len(texts), batch_size)
        )
        spans_by_index = dict(zip(order, map(self.tagset.decode, tag_sequences), strict=True))
        return [spans_by_index[index] for index in range(len(texts))]

    def _decode_tags(self, texts: Sequence[str]) -> list[list[int]]:
        sentence_ids = self.encode_texts(texts).split([len(text) for text in texts])
        emissions, mask = self.compute_emissions(sentence_ids)
        crf: Any = self.network.crf
        if crf is None:
            return [tags[: len(text)] for tags, text in zip(emissions.argmax(2).tolist(), texts, strict=True)]
        return crf.decode(emissions, mask)
