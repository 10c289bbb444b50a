"""A large heatmap in a scrolling container, on a touch screen 390 pixels wide."""

from itertools import combinations

import pytest

from zhner.dashboard.figure_style import PLOTLY_CONFIG
from zhner.dashboard.figures import plot_heatmap

ROW_LABELS = ["bert-bilstm-crf (lr=0.0001, dropout=0.1)", *(f"系统{index}" for index in range(9))]
TAGS = [f"{prefix}-organization{index}" for index in range(10) for prefix in "BIES"]


@pytest.fixture
def heatmap_page(page, tmp_path):
    figure = plot_heatmap(ROW_LABELS, TAGS, [[1] * len(TAGS)] * len(ROW_LABELS), ",d")
    plot = figure.to_html(PLOTLY_CONFIG, full_html=False)
    content = f'<div style="min-width: {figure.layout.meta["min_width"]}px">{plot}</div>'
    path = tmp_path / "figure.html"
    path.write_text(f'<meta charset="utf-8"><main style="overflow-x: auto">{content}</main>', encoding="utf-8")
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(path.as_uri())
    page.locator(".heatmaplayer image").wait_for()
    return page


def test_swipe_on_heatmap_scrolls_to_hidden_columns(heatmap_page):
    session = heatmap_page.context.new_cdp_session(heatmap_page)
    for event_type, x in [("touchStart", 350), *(("touchMove", x) for x in range(320, 100, -30))]:
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": [{"x": x, "y": 250}]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    heatmap_page.wait_for_function("document.querySelector('main').scrollLeft > 100")


def test_heatmap_labels_are_whole_and_do_not_overprint(heatmap_page):
    labels = heatmap_page.locator(".xtick text, .ytick text")
    assert ["".join(text.split()) for text in labels.all_text_contents()] == [
        label.replace(" ", "") for label in (*TAGS, *ROW_LABELS)
    ]
    boxes = labels.evaluate_all("labels => labels.map(label => label.getBoundingClientRect().toJSON())")
    assert min(min(box["left"], box["top"]) for box in boxes) >= 0
    assert not any(
        a["left"] < b["right"] and b["left"] < a["right"] and a["top"] < b["bottom"] and b["top"] < a["bottom"]
        for a, b in combinations(boxes, 2)
    )
