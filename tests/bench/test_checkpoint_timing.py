"""The `zhner speed RUN` command."""

import json


def test_speed_reports_checkpoint_latency(run_cli, trained_runs, monkeypatch):
    monkeypatch.setattr("zhner.bench.speed.inference._ROUND_SECONDS", 0.01)
    stdout, _ = run_cli("speed", trained_runs[0], "--device", "cpu", "--rounds", "1", "--json")
    report = json.loads(stdout)
    assert report["models"] == ["bilstm-crf"]
    assert 0 < report["latency_ms"] <= report["latency_p95_ms"]
