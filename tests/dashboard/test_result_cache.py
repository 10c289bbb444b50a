import shutil

from zhner.bench.store.records import get_published_directory
from zhner.dashboard.result_cache import DataSources, ResultCache


def get_default_board_label(results_directory):
    cache = ResultCache(DataSources((results_directory, get_published_directory())))
    return next(iter(cache.get_boards()))


def test_default_board_ignores_sample_runs(shared_results):
    assert get_default_board_label(shared_results) == "cluener"


def test_default_board_follows_user_runs_but_not_copies_of_published_runs(tmp_path):
    # A clone has such copies, besides the installed published runs.
    shutil.copytree(next(get_published_directory().glob("msra-*/idcnn-crf-*")), tmp_path / "copy")
    assert get_default_board_label(tmp_path) == "cluener"
    record_path = next(tmp_path.rglob("result.json"))
    record_path.write_text(record_path.read_text("utf-8").replace('"seed": 1', '"seed": 7'), "utf-8")
    assert get_default_board_label(tmp_path) == "msra"
