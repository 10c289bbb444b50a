"""The key table in docs/recipes.md is a copy of what `Recipe` declares."""

from pathlib import Path

from zhner.bench.reporting.recipe_keys import list_key_defaults

PAGE = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text(encoding="utf-8")


def test_docs_show_the_defaults_and_description_of_every_key():
    expected_rows = [f"| `{key.key}` | {key.format_defaults()} | {key.description} |" for key in list_key_defaults()]
    assert [row for row in expected_rows if row not in PAGE] == []
