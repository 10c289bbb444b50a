import csv
from http.client import HTTPConnection

import pytest

from zhner.corpora import InputError
from zhner.dashboard.downloads import generate_download
from zhner.dashboard.result_cache import DataSources, ResultCache


@pytest.fixture(scope="module")
def cache(dashboard_results):
    return ResultCache(DataSources((dashboard_results,)))


@pytest.mark.parametrize(("page_name", "file_name"), [("leaderboard", "leaderboard.csv"), ("overview", "paper.csv")])
def test_csv_download_has_chinese_headings(cache, page_name, file_name):
    content = generate_download(cache, page_name, file_name, {"language": "zh", "corpus": "sample"})
    headings = next(csv.reader(content.lstrip("\ufeff").splitlines()))
    assert "系统" in headings
    assert {heading for heading in headings if heading.isascii() and heading.islower()} == set()


@pytest.mark.parametrize(
    ("page_name", "query", "expected_cause"),
    [
        ("leaderboard", {"name": "nothing"}, "No system fits"),
        ("leaderboard", {"corpus": "nothing"}, "no “nothing”"),
        ("nothing", {}, "no leaderboard.csv"),
    ],
)
def test_download_that_the_view_lacks_names_the_cause(cache, page_name, query, expected_cause):
    with pytest.raises(InputError, match=expected_cause):
        generate_download(cache, page_name, "leaderboard.csv", query)


@pytest.mark.parametrize(("host", "expected_status"), [("localhost", 200), ("example.org", 400)])
def test_download_route_accepts_only_loopback_host_headers(server, host, expected_status):
    connection = HTTPConnection("127.0.0.1", server.port)
    connection.request("GET", "/download/leaderboard/leaderboard.md", headers={"Host": host})
    assert connection.getresponse().status == expected_status
    connection.close()
