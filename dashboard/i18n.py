"""The site's languages. Phrases are written in English in the code, and are the keys of `chinese.json`."""

import json
import re
from functools import lru_cache
from pathlib import Path

from ..bench.tables.cells import Translator

LANGUAGES = {"en": "English", "zh": "中文"}
CHINESE: dict[str, str] = json.loads((Path(__file__).parent / "chinese.json").read_text(encoding="utf-8"))


def select_language(requested_language: str | None, locale: str | None = None) -> str:
    """Return `requested_language` if it is a key of `LANGUAGES`, or else the language of the browser's `locale`."""
    if requested_language in LANGUAGES:
        return requested_language
    return "zh" if (locale or "").startswith("zh") else "en"


def get_translator(language: str) -> Translator:
    """Return the translator for a key of `LANGUAGES`. A phrase without a translation stays in English."""
    return _translate_to_chinese if language == "zh" else str


@lru_cache(maxsize=4096)
def _translate_to_chinese(phrase: str) -> str:
    """Error messages and stored caveats arrive with their values filled in, so they are matched against the keys."""
    if phrase in CHINESE:
        return CHINESE[phrase]
    for template, translation in CHINESE.items():
        if "{" in template:
            pattern = re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>.+?)", re.escape(template))
            if match := re.fullmatch(pattern, phrase, re.DOTALL):
                return translation.format_map(match.groupdict())
    # A corpus's stored caveat may join several.
    first, separator, rest = phrase.partition("; ")
    return f"{_translate_to_chinese(first)}；{_translate_to_chinese(rest)}" if separator else phrase
