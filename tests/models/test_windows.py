from hypothesis import given
from hypothesis import strategies as st

from zhner.models.windows import split_into_windows


@given(st.integers(1, 3000), st.integers(8, 600))
def test_windows_keep_each_index_once_with_context_on_both_sides(text_length, window_size):
    windows = split_into_windows(text_length, window_size)
    kept = [index for window in windows for index in range(window.keep_start, window.keep_end)]
    assert kept == list(range(text_length))
    for window in windows:
        assert window.start >= 0 and window.end <= text_length and window.end - window.start <= window_size
        assert window.keep_start == 0 or window.keep_start - window.start >= window_size // 8
        assert window.keep_end == text_length or window.end - window.keep_end >= window_size // 8


@given(st.integers(1, 3000), st.integers(8, 600), st.floats(0, 1, exclude_max=True))
def test_window_that_keeps_an_index_contains_its_lookahead(text_length, window_size, fraction):
    lookahead = int(fraction * window_size)
    windows = split_into_windows(text_length, window_size, lookahead)
    kept = [(index, window) for window in windows for index in range(window.keep_start, window.keep_end)]
    assert [index for index, _ in kept] == list(range(text_length))
    assert all(window.start <= index and min(index + lookahead, text_length - 1) < window.end for index, window in kept)
