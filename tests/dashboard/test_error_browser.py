"""The pages of error analysis in headless Chromium."""

from urllib.parse import urlencode

from playwright.sync_api import expect


def test_confusion_cell_opens_its_sentences_on_a_phone(page, server_url, markup_payload):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{server_url}/types?{urlencode({'corpus': 'custom', 'system': f'b{markup_payload}'})}")
    cell = page.locator(".js-plotly-plot").nth(1).locator(".heatmap-label text", has_text="45").first
    expect(page.get_by_text("The most frequent confusions")).to_be_attached()
    cell.tap(force=True)  # Plotly's event layer covers the cells.
    expect(page.get_by_text("Entities: 45 gold and 0 predicted. Sentences: 45.")).to_be_in_viewport()
    expect(page.locator(".sentence")).to_have_count(20)


def test_search_highlights_and_restarts_at_the_first_page(page, server_url, markup_payload):
    page.goto(f"{server_url}/errors?{urlencode({'corpus': 'custom', 'system': f'b{markup_payload}'})}")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".sentence .id").first).to_have_text("20")
    page.get_by_label("Text contains").fill("ＩＭＧ")
    page.get_by_label("Text contains").press("Enter")
    expect(page.locator(".sentence .hit").first).to_have_text("img")
    expect(page.locator(".sentence .id").first).to_have_text("0")
