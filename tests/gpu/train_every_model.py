"""Train every model in one process, with an `eager` or a `captured` step.

Usage: train_every_model.py DEVICE PRECISION STEP ENCODER OUTPUT_DIRECTORY
"""

import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from zhner.bench import score
from zhner.bench.launch.worker import create_accelerator
from zhner.bench.store.records import Setup
from zhner.bench.training.graph_capture import forbid_synchronization
from zhner.bench.training.job import Job
from zhner.bench.training.trainer import Trainer
from zhner.corpora.loading import load_corpus
from zhner.models import Tagger
from zhner.models.recipes import MODELS, resolve_recipe


def main(device, precision, step, encoder, output_directory):
    corpus = load_corpus("sample")
    corpus = replace(corpus, train=corpus.train[:8], dev=corpus.train[:8])
    sizes = {"embedding_size": 32, "hidden_size": 32, "encoder": encoder, "batch_size": 2, "epochs": 50, "patience": 50}
    rates = {"lr": 0.015, "encoder_lr": 0.003, "dropout": 0.05, "unknown_rate": 0, "swap_rate": 0}
    setup = Setup(
        device=device,
        device_name="",
        processes=1,
        threads=1,
        precision=precision,
        accumulation=1,
        cuda_graphs=step == "captured",
    )
    for model in MODELS:
        job = Job(resolve_recipe(model, sizes | rates), corpus, 1, setup, Path(output_directory) / model)
        accelerator = create_accelerator(job)
        trainer = Trainer(accelerator, job)
        fit = trainer.fit()
        assert fit.best.dev.f1 > 0.8 and fit.cuda_graphs_fallback is None, (model, fit)
        trainer.train_batches([np.arange(4)])  # This may capture a new graph, which synchronizes.
        with forbid_synchronization() if device == "cuda" else nullcontext():
            trainer.train_batches([np.arange(4)] * 45)
        gradients = [parameter.grad for parameter in trainer.network.parameters() if parameter.grad is not None]
        assert not any(gradient.any() for gradient in gradients), model
        cpu_predictions = Tagger.load(job.directory, "cpu", "fp32").predict(sentence.text for sentence in corpus.dev)
        assert score(corpus.dev, cpu_predictions).micro.f1 > 0.7, model
        accelerator.print(model, "passed")
        accelerator.free_memory()
    accelerator.end_training()


if __name__ == "__main__":
    main(*sys.argv[1:])
