from hypothesis import given
from hypothesis import strategies as st

from zhner.corpora.string_search import StringMatcher

ALPHABET = "苏州🎉"


@given(st.sets(st.text(ALPHABET, min_size=1, max_size=3), max_size=5), st.text(ALPHABET, max_size=12))
def test_find_matches_equals_brute_force_search(patterns, text):
    expected = [
        (start, pattern) for start in range(len(text)) for pattern in patterns if text.startswith(pattern, start)
    ]
    assert sorted(StringMatcher(patterns).find_matches(text)) == sorted(expected)
