import json

import pytest

from zhner.corpora import InputError, limits, read


def test_read_rejects_input_above_each_limit(tmp_path, write_files):
    with (tmp_path / "large_file").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    long_record = json.dumps({"text": "a" * (limits.MAX_CHARACTERS + 1), "label": []})
    many_types = "".join(f"沪 B-T{index}\n" for index in range(limits.MAX_TYPES + 1))
    write_files({"long_text": long_record, "many_types": many_types})
    for name in ("large_file", "long_text", "many_types"):
        with pytest.raises(InputError, match="the limit of"):
            read(tmp_path / name)
    assert len(read(tmp_path / "many_types", types=["T1"])[0].entities) == 1
