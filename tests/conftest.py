import gc
import logging
import os
import signal
import tempfile
from contextlib import contextmanager

# Set before any library reads them, so that the tests use neither the network nor the user's caches.
_CACHE = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
os.environ.update(HF_HOME=_CACHE.name, HF_DATASETS_CACHE=f"{_CACHE.name}/datasets", HF_HUB_CACHE=f"{_CACHE.name}/hub")
os.environ.update(HF_HUB_OFFLINE="1", NO_PROXY="127.0.0.1", no_proxy="127.0.0.1")
# Every Hub in the tests is on the loopback interface, so the user's timeouts do not apply.
os.environ.update(HF_HUB_ETAG_TIMEOUT="30", HF_HUB_DOWNLOAD_TIMEOUT="30")
# Tests run in parallel, and a spin-waiting thread would take another test's core.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

# Garbage collections at the default threshold slow the libraries' imports.
gc.set_threshold(100_000)

import numpy as np  # noqa: E402
import pytest  # noqa: E402
import torch  # noqa: E402
from hypothesis import settings  # noqa: E402

from zhner.bench.cli import main  # noqa: E402
from zhner.bench.store.records import Setup  # noqa: E402
from zhner.bench.training.job import Job  # noqa: E402
from zhner.corpora.corpus import Corpus  # noqa: E402
from zhner.corpora.loading import load_corpus  # noqa: E402
from zhner.models.batch import Batch  # noqa: E402
from zhner.models.factory import create_network  # noqa: E402
from zhner.models.heads import SpanHead  # noqa: E402
from zhner.models.recipes import resolve_recipe  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
# Triton compiles once for each tag count, and its interpreter is slow.
settings.register_profile("triton", settings.get_profile("seeded"), max_examples=10)


# Parallel workers start with these, so that one compiles the kernels while the other runs tests that need none.
# The first uses one process, since each rank of a DDP run would compile the same kernels.
_FIRST_PATHS = ("tests/models/test_network.py", "tests/corpora/", "tests/test_", "tests/dashboard/test_figure")


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the tests marked gpu, and no others")


def pytest_configure(config):
    # A shell's background job ignores SIGINT, and the processes that the tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Hypothesis looks for the referrers of its generator, and `gc.get_referrers` omits frozen objects.
    config.addinivalue_line("filterwarnings", "ignore:It looks like `register_random`")
    uses_triton = config.getoption("gpu") or os.environ.get("TRITON_INTERPRET")
    settings.load_profile("triton" if uses_triton else "seeded")
    if not config.getoption("gpu"):
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    elif not torch.cuda.is_available() and os.environ.get("CHECK_DEVICE") != "cpu":
        raise pytest.UsageError("--gpu needs a CUDA device, and torch sees none")


def _get_priority(item):
    return next((index for index, path in enumerate(_FIRST_PATHS) if item.nodeid.startswith(path)), len(_FIRST_PATHS))


def pytest_collection_modifyitems(config, items):
    items.sort(key=_get_priority)
    marked = [item for item in items if item.get_closest_marker("gpu")]
    if config.getoption("gpu"):
        items[:] = marked
    else:
        for item in marked:
            item.add_marker(pytest.mark.skip(reason="needs a GPU: make gpu-check"))


@pytest.fixture(scope="module", autouse=True)
def freeze_garbage_collector():
    """Exempt the imported libraries from garbage collection, which every training run triggers."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def restore_logging():
    yield
    logger = logging.getLogger("zhner")
    logger.handlers, logger.propagate = [], True


@contextmanager
def _train_in_process():
    from zhner.bench.launch import coordinator, worker

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(coordinator, "supervise", lambda job, *_, **__: worker.run_job(job))
        patch.setattr(worker, "_LATENCY_SENTENCES", 2)
        yield


@pytest.fixture(scope="session")
def run_in_process():
    """Run a command in this process, training included, which saves seconds per run. Returns the exit status."""

    def run_command(*arguments):
        with _train_in_process():
            return main(list(map(str, arguments)))

    return run_command


@pytest.fixture
def run_cli(run_in_process, capsys):
    """Like `run_in_process`, but check the exit status, and return stdout and stderr."""

    def run_command(*arguments, status=0):
        actual_status = run_in_process(*arguments)
        stdout, stderr = capsys.readouterr()
        assert actual_status == status, stderr
        return stdout, stderr

    return run_command


@pytest.fixture
def set_thread_count():
    """`torch.set_num_threads`, undone after the test."""
    original_thread_count = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(original_thread_count)


@pytest.fixture
def three_threads(set_thread_count):
    set_thread_count(3)


@pytest.fixture(scope="session")
def fast_training_flags():
    """Flags under which a model reaches a nonzero F1 on `sample` within seconds."""
    sizes = ["--set", "hidden_size=32", "--set", "embedding_size=32", "--set", "lr=0.03"]
    return ["--epochs", "2", "--precision", "fp32", *sizes, "--set", "fgm_epsilon=0"]


@pytest.fixture(scope="session")
def shared_results(tmp_path_factory, fast_training_flags):
    """A read-only results directory: three seeds of bilstm-crf and one of idcnn-softmax, on `sample`."""
    directory = tmp_path_factory.mktemp("results")
    with _train_in_process():
        for model, seeds in (("bilstm-crf", "1,2,3"), ("idcnn-softmax", "1")):
            output_flags = ["--results", str(directory), "--output", os.devnull]
            assert main(["run", "--model", model, "--seeds", seeds, *output_flags, *fast_training_flags]) == 0
    return directory


@pytest.fixture(scope="session")
def trained_runs(shared_results):
    """The run directories of seed 1 in `shared_results`: the BiLSTM's, then the IDCNN's."""
    return [next(shared_results.glob(f"*/{name}-*/seed-1-*")) for name in ("bilstm", "idcnn")]


@pytest.fixture(scope="session")
def sample_corpus():
    return load_corpus("sample")


@pytest.fixture(scope="session")
def small_corpus(sample_corpus):
    return Corpus("small", sample_corpus.train[:41], sample_corpus.dev[:12], sample_corpus.test[:12])


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory, sample_corpus):
    """The directory of a random two-layer BERT with 64 positions, saved in half precision and with a pooler."""
    from transformers import BertConfig, BertModel

    directory = tmp_path_factory.mktemp("bert")
    text = "".join(sentence.text for sentence in sample_corpus.train).lower()
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(text) - set("“”") | set('"abc'))]
    (directory / "vocab.txt").write_text("\n".join(tokens) + "\n", encoding="utf-8")
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    torch.manual_seed(0)
    config = BertConfig(vocab_size=len(tokens), max_position_embeddings=64, initializer_range=0.2, **sizes)
    BertModel(config).half().save_pretrained(directory)
    return directory


@pytest.fixture(scope="session")
def make_recipe(tiny_bert):
    """Build a model's recipe, at a size that trains within seconds."""

    def build_recipe(model, **settings):
        sizes = {"embedding_size": 16, "hidden_size": 16, "span_size": 16, "encoder": str(tiny_bert)}
        return resolve_recipe(model, sizes | {"fgm_epsilon": 0} | settings)

    return build_recipe


@pytest.fixture(scope="session")
def make_network(make_recipe, small_corpus):
    """Build a network with random weights. None stays at 0, which would hide its layer's effect."""

    def build_network(model, **settings):
        torch.manual_seed(0)
        texts = [sentence.text for sentence in small_corpus.train]
        network = create_network(make_recipe(model, **settings), texts, small_corpus.type_counts)
        for name, parameter in network.named_parameters():
            if name.startswith("head.output.") or not parameter.any():
                parameter.data.normal_(0, 0.5)
        # So that it predicts some entities.
        if isinstance(network.head, SpanHead):
            network.head.width_bias.data[:, :3] += 6
        else:
            network.head.output.bias.data[network.head.tagset.outside] = -3
        return network.eval()

    return build_network


@pytest.fixture(scope="session")
def make_batch():
    """Build a network's batch on the CPU: from texts, or with targets from labelled sentences."""

    def build_batch(network, items):
        is_labelled = not isinstance(items[0], str)
        texts = [sentence.text for sentence in items] if is_labelled else items
        targets = network.head.build_targets(items, {}) if is_labelled else None
        lengths = np.array([len(text) for text in texts])
        return Batch.from_arrays(network.config.vocabulary.encode(texts), lengths, targets)

    return build_batch


@pytest.fixture(scope="session")
def make_job():
    """Build a single-threaded job. `setup` overrides the fields of its `Setup`."""

    def build_job(recipe, corpus, directory, seed=1, **setup):
        defaults = {"device": "cpu", "device_name": "", "precision": "fp32", "processes": 1, "accumulation": 1}
        return Job(recipe, corpus, seed, Setup(threads=1, **defaults | setup), directory)

    return build_job
