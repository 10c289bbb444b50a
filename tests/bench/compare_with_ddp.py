"""On two ranks, train under DDP, with CUDA graphs, and with graphs that fail on one rank. A CPU uses fake graphs.

Usage: compare_with_ddp.py DEVICE OUTPUT_DIRECTORY
"""

import runpy
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from accelerate.utils import gather_object

from zhner.bench.launch.worker import create_accelerator
from zhner.bench.store.records import Setup
from zhner.bench.training.job import Job
from zhner.bench.training.trainer import Trainer
from zhner.corpora.loading import load_corpus
from zhner.models.recipes import resolve_recipe


def main(device, output_directory):
    if device == "cpu":
        # By path, since PYTHONSAFEPATH may keep this directory off the import path.
        fake_cuda = runpy.run_path(str(Path(__file__).with_name("fake_cuda.py")))
        fake_cuda["install_fake_cuda"](pytest.MonkeyPatch())
    corpus = load_corpus("sample")
    # Unequal shards, a batch with no sentence for the second rank, and sentences longer than the window.
    corpus = replace(corpus, train=corpus.train[:21], dev=corpus.dev[:4])
    sizes = {"embedding_size": 16, "hidden_size": 16, "batch_size": 5, "epochs": 2, "window": 24}
    recipe = resolve_recipe("idcnn-crf", sizes | {"dropout": 0, "lr": 0.02, "clip": 20})
    setup = Setup(device=device, device_name="", processes=2, threads=1, precision="fp32", accumulation=2)
    weights = {}
    for mode in ("ddp", "captured", "fallback"):
        mode_setup = setup.model_copy(update={"cuda_graphs": mode != "ddp"})
        job = Job(recipe, corpus, 1, mode_setup, Path(output_directory, mode))
        accelerator = create_accelerator(job)
        trainer = Trainer(accelerator, job)
        assert isinstance(trainer.step.model, torch.nn.parallel.DistributedDataParallel) == (mode == "ddp")
        if mode == "fallback" and accelerator.process_index == 1:
            trainer.step.record_fallback("injected")
        result = trainer.fit()
        assert result.cuda_graphs_fallback == ("injected" if mode == "fallback" else None)
        assert 0 < result.communication_seconds < result.phase_seconds["training"]
        weights[mode] = torch.nn.utils.parameters_to_vector(trainer.network.parameters()).detach().cpu()
        assert torch.equal(*gather_object([weights[mode]]))
        torch.testing.assert_close(weights[mode], weights["ddp"], atol=1e-4 if device == "cpu" else 5e-3, rtol=0)
    accelerator.print("equal to DDP")
    accelerator.end_training()


if __name__ == "__main__":
    main(*sys.argv[1:])
