import pytest

from zhner.bench.reporting.leaderboard import build_leaderboards
from zhner.bench.store.records import get_published_directory, read_record
from zhner.dashboard.figure_style import wrap_label
from zhner.dashboard.figures import plot_heatmap
from zhner.dashboard.pareto_figure import format_pareto_note, plot_pareto_front

TEMPLATE = read_record(next(get_published_directory().glob("cluener-*/bilstm-crf-*/seed-*")))


def build_board(points):
    """Return a leaderboard with a system for each (throughput, F1) of `points`."""
    records = [TEMPLATE.model_copy(update={"name": f"system-{index}"}, deep=True) for index in range(len(points))]
    for record, (throughput, f1) in zip(records, points, strict=True):
        record.cost.predict_chars_per_second, record.scores.micro.f1 = throughput, f1
    return build_leaderboards(records)[0]


def test_pareto_plot_separates_labels_of_adjacent_points():
    points = [(9002, 0.8), (9001, 0.8), (9000, 0.8), (900, 0.75), (200_000, 0.7)]
    front, others = plot_pareto_front(build_board(points), str).data
    assert [front.textposition[0], *others.textposition[:2]] == ["top right", "middle left", "middle right"]
    assert others.text == ("system-1", "system-2", "system-3")


def test_pareto_plot_shows_label_without_free_position_only_on_hover():
    _, others = plot_pareto_front(build_board([(9000, 0.8)] * 10 + [(900, 0.75), (200_000, 0.7)]), str).data
    assert "" in others.text
    assert others.text[-1] == "system-10"
    assert others.hovertext == tuple(f"system-{index}" for index in range(1, 11))


def test_pareto_plot_names_a_winner_that_was_not_timed():
    layout = plot_pareto_front(build_board([(None, 0.95), (900, 0.8), (9000, 0.7)]), str).layout
    (line,) = layout.shapes
    assert (line.y0, line.label.text) == (95, "system-0: F1 95.00, not timed on this set-up")
    assert layout.yaxis.range[1] > 95


def test_pareto_plot_has_no_line_if_the_winner_was_timed():
    assert plot_pareto_front(build_board([(900, 0.8), (None, 0.7)]), str).layout.shapes == ()


def test_pareto_note_names_the_omitted_systems():
    note = format_pareto_note(build_board([(None, 0.95), (900, 0.8), (None, 0.7)]), str)
    assert note.endswith("not timed on it: system-0 (F1 95.00), system-2 (F1 70.00).")


@pytest.mark.parametrize(
    ("values", "value_format", "expected"),
    [
        ([0, 0.3, 50.2, 99.7, 100, None], ".0f", ["0", "&lt;1", "50", "&gt;99", "100", ""]),
        ([0.01, -2], ".1f", ["0.0", "-2.0"]),
        ([1, 12345], ",d", ["1", "12,345"]),
    ],
)
def test_heatmap_never_rounds_a_share_to_none_or_all(values, value_format, expected):
    figure = plot_heatmap(["row"], list(map(str, values)), [values], value_format)
    assert list(figure.data[0].text[0]) == expected


def test_heatmap_reserves_a_line_of_text_for_each_label():
    tags = [f"B-type{index}" for index in range(100)]
    layout = plot_heatmap(tags, tags, [[-1.0] * 100] * 100, ".1f").layout
    assert min(layout.meta["min_width"], layout.height) > 100 * 1.3 * layout.font.size


def test_figure_leaves_swipes_to_the_page():
    assert plot_heatmap(["a"], ["b"], [[1]], ",d").layout.dragmode is False


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("bert-bilstm-crf (lr=0.0001, dropout=0.1)", ["bert-bilstm-crf", "(lr=0.0001,", "dropout=0.1)"]),
        ("一二三四五六七八九十甲乙丙", ["一二三四五六七八九十甲", "乙丙"]),
        ("a" * 200 + "z", ["a" * 22] * 3 + ["…", "aaz"]),
    ],
)
def test_wrap_label_breaks_lines_by_display_width(label, expected):
    assert wrap_label(label) == expected
