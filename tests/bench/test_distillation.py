"""`zhner run` with a teacher: planning, training, records, leaks and curves."""

import json
import os
import shlex
import shutil
from dataclasses import replace

import pytest
import yaml

from zhner.bench.cli import main
from zhner.bench.commands.plots import PlotRequest
from zhner.bench.experiments.plan import build_plan
from zhner.bench.experiments.suites import Stage, read_suite
from zhner.bench.experiments.transfer_sources import compute_text_digest, read_verified_sentences
from zhner.bench.launch import coordinator, worker
from zhner.bench.reporting.reproduction import build_reproduce_command
from zhner.bench.store.records import read_record, read_records
from zhner.bench.store.text_hashes import TextHashes
from zhner.bench.training import labelling
from zhner.corpora.errors import InputError
from zhner.corpora.spans import Sentence
from zhner.corpora.transfer_selection import select_transfer_text
from zhner.dashboard.plot_command import build_requested_figure
from zhner.models.config import ModelConfig
from zhner.models.recipes import fill_off_values
from zhner.models.tagger import Tagger

SIZES = {"embedding_size": 16, "hidden_size": 16, "epochs": 1, "lr": 0.03, "batch_size": 8, "fgm_epsilon": 0}
RAW_SENTENCE = "饕餮是传说中的神兽。"


def format_flags(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def run_and_collect_jobs(command):
    jobs = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(coordinator, "supervise", lambda job, *_, **__: jobs.append(job) or worker.run_job(job))
        assert main([*command, "--output", os.devnull]) == 0
    return jobs


def plan_student(teacher, corpus="sample", options=None, **settings):
    stage = Stage(
        corpora=[str(corpus)], systems=[{"model": "bilstm-crf", "set": {"teacher": str(teacher), **settings}}]
    )
    return build_plan([stage], {}, **options or {}).runs[0]


@pytest.fixture(scope="module")
def suite_run(tmp_path_factory, sample_corpus):
    """A suite whose ensemble teaches a grid of students: its command, its results and the jobs that it ran."""
    directory = tmp_path_factory.mktemp("distillation")
    (directory / "raw.txt").write_text(f"{RAW_SENTENCE}{sample_corpus.test[0].text}\n", encoding="utf-8")
    student = {"teacher": "pair", "transfer_text": "raw.txt", "generated_share": 0, "gold_repeats": 2}
    suite = {
        "systems": [
            {"name": "student", "model": "bilstm-span", "set": student | {"transfer_characters": [2000, 30_000]}},
            "bilstm-crf",
            "bilstm-softmax",
        ],
        "ensembles": [{"name": "pair", "members": ["bilstm-crf", "bilstm-softmax"], "weights": [1, 1]}],
    }
    (directory / "suite.yaml").write_text(yaml.safe_dump(suite), encoding="utf-8")
    command = ["run", "--suite", str(directory / "suite.yaml"), "--results", str(directory / "results")]
    command += format_flags(SIZES)
    return command, directory / "results", run_and_collect_jobs(command)


@pytest.fixture(scope="module")
def student(suite_run):
    students = [record for record in read_records(suite_run[1]) if record.name == "student"]
    return max(students, key=lambda record: record.recipe["transfer_characters"])


@pytest.fixture
def leaked_teacher(trained_runs, sample_corpus, tmp_path):
    teacher = shutil.copytree(trained_runs[0], tmp_path / "teacher")
    TextHashes().with_sentences(sample_corpus.test[:3]).write(teacher / "model")
    return teacher


def test_student_trains_on_repeated_gold_and_the_teachers_labels(suite_run, sample_corpus):
    job = suite_run[2][-1]
    teacher = Tagger.load(suite_run[1] / job.recipe.teacher)
    predictions = teacher.predict([sentence.text for sentence in job.transfer_sentences])
    expected_keys = [[entity.key for entity in prediction.entities] for prediction in predictions]
    assert any(expected_keys)
    assert [[span.key for span in sentence.entities] for sentence in job.transfer_sentences] == expected_keys
    assert job.train_sentences == [*sample_corpus.train, *sample_corpus.train, *job.transfer_sentences]


def test_student_record_describes_the_teacher_and_the_transfer_text(suite_run, student):
    (teacher,) = [record for record in read_records(suite_run[1]) if record.name == "pair"]
    distillation = student.distillation
    assert (distillation.teacher.name, distillation.teacher.train_seconds) == ("pair", teacher.cost.train_seconds)
    assert distillation.characters["raw"] == len(RAW_SENTENCE)
    assert distillation.removed_sentences["raw"] == 1
    assert distillation.labelling_seconds > 0
    assert student.extra_data == ["teacher=pair", "transfer_text=raw.txt"]


def test_student_checkpoint_knows_the_raw_text(run_cli, trained_runs, tmp_path):
    (tmp_path / "raw.txt").write_text(RAW_SENTENCE, encoding="utf-8")
    settings = SIZES | {"teacher": trained_runs[0], "transfer_text": tmp_path / "raw.txt", "generated_share": 0}
    run_cli("run", "--model", "bilstm-softmax", "--results", tmp_path / "results", *format_flags(settings))
    (record,) = read_records(tmp_path / "results")
    assert "饕" in ModelConfig.read(record.directory).vocabulary.characters
    assert TextHashes.read(record.directory / "model").contains(Sentence(RAW_SENTENCE))


def test_student_is_marked_on_the_leaderboard(run_cli, suite_run):
    stdout, _ = run_cli("table", "--results", suite_run[1])
    assert "[distilled]" in stdout
    assert "Distilled from pair on" in stdout


def test_student_verifies(run_cli, suite_run):
    run_cli("verify", "--results", suite_run[1])


def test_verify_detects_an_edited_transfer_size(run_cli, student, tmp_path):
    directory = shutil.copytree(student.directory, tmp_path / "run")
    content = json.loads((directory / "result.json").read_bytes())
    content["distillation"]["characters"]["raw"] += 1000
    (directory / "result.json").write_text(json.dumps(content), encoding="utf-8")
    assert "train_chars_per_second" in "".join(run_cli("verify", "--results", tmp_path, status=1))


def test_student_recipe_that_predates_a_key_takes_its_off_value(student):
    earlier_recipe = {key: value for key, value in student.recipe.items() if key != "teacher_int8"}
    assert fill_off_values(earlier_recipe) == student.recipe


def test_finished_suite_trains_nothing_even_after_pruning(run_cli, suite_run, tmp_path):
    results = shutil.copytree(suite_run[1], tmp_path / "results")
    run_cli(*suite_run[0], "--results", results, "--keep", "none")
    assert not any(results.rglob("*.safetensors"))
    assert run_cli(*suite_run[0], "--results", results)[1].count("already finished") == 4


def test_reproduce_command_finds_the_same_student(run_cli, suite_run, student):
    arguments = shlex.split(build_reproduce_command(student))[1:]
    stdout, _ = run_cli(*arguments, "--results", suite_run[1], "--dry-run", "--json")
    assert f"-{student.recipe_digest[:8]}" in json.loads(stdout)[0]["folder"]


def test_another_seed_and_head_reuse_the_labels(run_cli, suite_run, student, tmp_path, monkeypatch):
    shutil.copytree(suite_run[1] / ".teacher-labels", tmp_path / ".teacher-labels")
    monkeypatch.delattr(labelling, "_label_chunk")
    settings = SIZES | {key: student.recipe[key] for key in ("transfer_text", "generated_share")}
    settings["teacher"] = student.resolve_path(student.recipe["teacher"])
    run_cli("run", "--model", "bilstm-crf", "--seeds", "2", "--results", tmp_path, *format_flags(settings))
    assert read_records(tmp_path)[0].distillation == student.distillation


def test_dry_run_lists_the_students_of_an_untrained_teacher(run_cli, suite_run, tmp_path):
    stdout, _ = run_cli(*suite_run[0], "--results", tmp_path, "--dry-run", "--json")
    assert [row["status"] for row in json.loads(stdout) if row["system"] == "student"] == ["-", "-"]


def test_curve_has_a_point_for_each_budget(run_cli, suite_run, student):
    (curve,) = json.loads(run_cli("table", "--distillation", "--results", suite_run[1], "--json")[0])
    assert [point["budget"] for point in curve["points"]] == [2000, 30_000]
    assert curve["points"][1]["f1"]["mean"] == student.scores.micro.f1
    assert "distilled from pair" in run_cli("table", "--distillation", "--results", suite_run[1])[0]


def test_curve_figure_plots_f1_against_transfer_characters(suite_run, student):
    defaults = {"output": "curve.svg", "board_name": None, "language": "en", "width": None, "height": None}
    (trace,) = build_requested_figure(
        PlotRequest(figure="distillation", results_directories=[suite_run[1]], **defaults)
    ).data
    assert (trace.x[-1], trace.y[-1]) == (student.distillation.character_count, 100 * student.scores.micro.f1)


def test_digest_follows_the_teachers_weights_and_not_its_path(trained_runs, tmp_path):
    copy = shutil.copytree(trained_runs[0], tmp_path / "copy")
    other_seed = next(trained_runs[0].parent.glob("seed-2-*"))
    original, copied, other = (plan_student(path).system.digest for path in (trained_runs[0], copy, other_seed))
    assert original == copied != other


def test_digest_follows_the_texts_content_and_not_its_file(trained_runs, tmp_path):
    contents = {
        "a.txt": "甲来了。乙走了。",
        "b.jsonl": '{"text": "甲来了。"}\n{"text": "乙走了。"}',
        "c.txt": "丙来了。",
    }
    digests = []
    for name, content in contents.items():
        (tmp_path / name).write_text(content, encoding="utf-8")
        digests.append(plan_student(trained_runs[0], transfer_text=str(tmp_path / name)).system.digest)
    assert digests[0] == digests[1] != digests[2]


def test_teacher_name_selects_the_best_seed_by_dev(shared_results, trained_runs):
    run = plan_student("bilstm-crf", options={"results_directories": [shared_results]})
    assert read_record(run.teacher.path).dev_f1 == max(item.dev_f1 for item in read_records(trained_runs[0].parent))


def test_teacher_that_saw_test_text_is_refused(leaked_teacher):
    with pytest.raises(InputError, match=r"teacher=.* trained on 3 of the 122 test sentences"):
        plan_student(leaked_teacher)


def test_teacher_that_saw_test_text_is_marked_if_allowed(leaked_teacher):
    run = plan_student(leaked_teacher, options={"allow_leaks": True})
    assert [caveat.message for caveat in run.caveats] == ["The teacher trained on 3 of 122 test sentences."]


def test_teacher_without_a_type_of_the_corpus_is_refused(trained_runs, sample_corpus):
    teacher = replace(plan_student(trained_runs[0]).teacher, types=tuple(sorted(sample_corpus.type_counts))[1:])
    with pytest.raises(InputError, match=f"cannot predict {min(sample_corpus.type_counts)} of sample"):
        teacher.check_types(sample_corpus)


@pytest.mark.parametrize(
    ("settings", "folds", "message"),
    [
        ({"teacher": "missing"}, None, "teacher=missing"),
        ({"transfer_text": "cmrc2018"}, None, "no effect without a teacher"),
        ({"teacher": "idcnn-crf", "transfer_text": "missing.txt"}, None, "no file or directory missing.txt"),
        ({"teacher": "idcnn-crf"}, 2, "would be cross-validated"),
        ({"teacher": "pair"}, None, "form a cycle"),
    ],
)
def test_plan_rejects_an_invalid_student_before_training(settings, folds, message):
    ensembles = [] if folds else [{"name": "pair", "members": ["idcnn-crf", "bilstm-crf"]}]
    stage = Stage(systems=["idcnn-crf", {"model": "bilstm-crf", "set": settings}], ensembles=ensembles)
    with pytest.raises(InputError, match=message):
        build_plan([stage], {}, folds=folds)


def test_student_is_not_bound_to_an_unfinished_teacher():
    stage = Stage(systems=["idcnn-crf", {"model": "bilstm-crf", "set": {"teacher": "idcnn-crf"}}])
    teachers = build_plan([stage], {}).teachers
    assert teachers.bind_students([teachers.waiting_runs], []) == []


def test_transfer_text_joins_sources_and_reads_only_a_corpus_training_split(tmp_path, sample_corpus):
    (tmp_path / "raw.txt").write_text(RAW_SENTENCE, encoding="utf-8")
    sources = f"sample+{tmp_path / 'raw.txt'}"
    text = "".join(read_verified_sentences(sources, compute_text_digest(sources)))
    assert text == "".join(sentence.text for sentence in sample_corpus.train) + RAW_SENTENCE


def test_transfer_text_that_changed_after_planning_is_refused():
    with pytest.raises(InputError, match="has changed"):
        list(read_verified_sentences("sample", compute_text_digest("")))


def test_transfer_text_without_text_is_refused(tmp_path):
    (tmp_path / "blank.txt").write_text("\n \n", encoding="utf-8")
    with pytest.raises(InputError, match="contains no text"):
        compute_text_digest(str(tmp_path / "blank.txt"))


def test_distillation_preset_names_its_teacher():
    ((teacher, student),) = [stage.systems for stage in read_suite("distillation")]
    assert student.set["teacher"] == teacher.model


@pytest.fixture(scope="module")
def int8_student(trained_runs, tmp_path_factory):
    """The record of a student with `teacher_int8`, its training job, and the export that labelled its text."""
    pytest.importorskip("onnxruntime")
    results = tmp_path_factory.mktemp("int8")
    settings = SIZES | {"teacher": trained_runs[0], "teacher_int8": True, "transfer_characters": 2000}
    jobs = run_and_collect_jobs(
        ["run", "--model", "bilstm-softmax", "--results", str(results), *format_flags(settings)]
    )
    return read_records(results)[0], jobs[-1], next(results.glob(".teacher-labels/*-export"))


def test_int8_student_learns_the_labels_of_the_export(int8_student):
    record, job, export = int8_student
    tagger = Tagger.load(export)
    assert (tagger.precision, record.recipe["teacher_int8"]) == ("int8", True)
    (texts,) = select_transfer_text(job.corpus, [], 2000, job.recipe.generated_share).chunks
    expected_keys = [[entity.key for entity in prediction.entities] for prediction in tagger.predict(texts)]
    actual_keys = [[span.key for span in sentence.entities] for sentence in job.transfer_sentences]
    assert any(actual_keys)
    assert actual_keys == expected_keys[: len(actual_keys)]


def test_export_is_accepted_as_teacher_with_its_training_text_known(int8_student):
    run = plan_student(int8_student[2])
    assert (run.teacher.metadata.name, run.caveats) == ("bilstm-crf", [])


def test_int8_is_refused_for_an_ensemble_before_training(student):
    pytest.importorskip("onnxruntime")
    with pytest.raises(InputError, match=r"teacher_int8: .* is an ensemble"):
        plan_student(student.resolve_path(student.recipe["teacher"]), teacher_int8=True)
