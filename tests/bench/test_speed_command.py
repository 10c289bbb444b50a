"""The arithmetic and the errors of `zhner speed`. No test depends on how long anything takes."""

import json

import pytest
import torch

from zhner.bench.speed.crf import time_crf
from zhner.bench.speed.report import CRFSpeed, SpeedReport
from zhner.bench.store.records import Environment


def test_speed_reports_ratios_that_follow_from_its_rounds(run_cli):
    flags = ["--model", "bilstm-crf", "--set", "hidden_size=16", "--set", "batch_size=4", "--corpus", "sample"]
    output, _ = run_cli("speed", *flags, "--only", "models,scoring", "--rounds", "1", "--threads", "1", "--json")
    report = json.loads(output)
    (model,), (scoring,) = report["models"], report["scoring"]
    for task in (model["training"], model["prediction"]):
        (zhner_rate,), (usual_rate,) = task["rounds"]["zhner"], task["rounds"]["usual"]
        assert task["ratios"]["usual"] == pytest.approx(zhner_rate / usual_rate)
    assert model["entities"] > 100 and max(model["differing_entities"].values()) <= 2
    assert model["operations_per_character"] == 2 * (2 * 64 * (128 + 16) + 32 * 13)
    assert all(model["peak_memory_bytes"][name] >= start > 1e8 for name, start in model["start_memory_bytes"].items())
    assert scoring["ratios"]["seqeval"] == pytest.approx(scoring["seconds"]["seqeval"] / scoring["seconds"]["zhner"])
    assert f"{model['training']['ratios']['tuned']:.2f}x" in SpeedReport.model_validate_json(output).format_text()


def test_time_crf_times_the_loss_and_decoding_of_each_library():
    (speed,) = time_crf(torch.device("cpu"), 1, [(2, 3, 4)])
    assert speed.loss_seconds.keys() == speed.decode_seconds.keys() >= {"zhner", "pytorch-crf"}


def test_speed_report_summarizes_crf_ratios_by_geometric_mean_and_minimum():
    setup = {"device": "cpu", "device_name": "", "processes": 1, "threads": 1, "precision": "fp32", "accumulation": 1}
    report = SpeedReport(environment=Environment(**setup, platform="", versions={}, commit=None), rounds=1)
    for baseline_seconds in (2, 8):
        seconds = {"zhner": 1, "pytorch-crf": baseline_seconds}
        report.crf.append(CRFSpeed(batch=1, length=1, tags=1, loss_seconds=seconds, decode_seconds=seconds))
    lines = [line.split() for line in report.format_text().splitlines()]
    assert ["geometric", "mean", "4.0x", "4.0x"] in lines and ["worst", "2.0x", "2.0x"] in lines


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--only", "model"], "Did you mean 'models'"),
        (["--corpus", "MSRA"], "Did you mean 'msra'"),
        (["--set", "encoder_lr=1"], "has no effect"),
        (["--set", "fgm_epsilon=1"], "fgm_epsilon has no baseline"),
        (["--model", "bilstm-span"], "bilstm-span has no baseline"),
        (["--set", "encoder=x", "--random-weights"], "--random-weights conflicts with --set encoder=x"),
        (["run", "--cuda-graphs"], "--cuda-graphs is for the comparison"),
        (["run", "--corpus", "msra"], "--corpus is for the comparison"),
        (["--output", f"{__file__}/below-a-file"], "cannot write"),
    ],
)
def test_speed_rejects_invalid_input_before_timing(run_cli, flags, message):
    output, errors = run_cli("speed", *flags, status=2)
    assert message in errors and "timing" not in errors and not output
