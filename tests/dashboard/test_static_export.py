import re

import pytest

from zhner.corpora import InputError
from zhner.dashboard import views
from zhner.dashboard.result_cache import DataSources
from zhner.dashboard.static_export import export_site


def test_export_has_valid_links_and_no_corpus_text_path_or_remote_url(dashboard_results, tmp_path):
    export_site(DataSources((dashboard_results,)), tmp_path)
    pages = {path.name: path.read_text("utf-8") for path in tmp_path.glob("*.html")}
    assert "排行榜" in pages["leaderboard-zh.html"]
    assert len(pages) > 30
    forbidden_strings = ("秘密", str(dashboard_results.parent), "<img", "http:", "https:")
    for html in pages.values():
        assert not any(forbidden in html for forbidden in forbidden_strings)
        assert all((tmp_path / target).exists() for target in re.findall(r'(?:href|src)="(?!data:)(.*?)"', html))


def test_export_replaces_only_files_in_manifest(dashboard_results, tmp_path):
    one_system = DataSources((next(dashboard_results.glob("*/idcnn-*")),))
    (tmp_path / "CNAME").write_text("example.org")
    export_site(DataSources((dashboard_results,)), tmp_path)
    export_site(one_system, tmp_path)
    assert (
        len(list(tmp_path.glob("*.html"))) == 2 * len(views.PAGES) + 2 * 2 * 2
    )  # Two languages, with two orders of two columns.
    assert (tmp_path / "CNAME").exists()
    (tmp_path / ".zhner-site").unlink()
    with pytest.raises(InputError, match="would be replaced"):
        export_site(one_system, tmp_path)
