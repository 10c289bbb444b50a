import pytest

from zhner.bench.serving.entity_merging import MergeOptions, merge_mentions


def group_forms(*mentions, **options):
    """Merge `mentions`, which have one type and descending counts, and return each entity's forms."""
    counts = {(text, "T"): len(mentions) - index for index, text in enumerate(mentions)}
    return [list(entity.forms) for entity in merge_mentions(counts, MergeOptions(**options))]


@pytest.mark.parametrize(
    "forms",
    [
        ["2型糖尿病", "二型糖尿病", "２型 糖尿病"],
        ["ct检查", "ＣＴ检查"],
        ["第21中学", "第二十一中学"],
        ["2008年", "二〇〇八年"],
    ],
)
def test_merge_normalizes_width_case_and_numerals(forms):
    assert group_forms(*forms) == [forms]


@pytest.mark.parametrize(
    "forms", [["北京大学", "南京大学"], ["第一医院", "第二医院"], ["高血压", "高血压病"], ["01号", "一号"]]
)
def test_merge_keeps_similar_forms_separate_by_default(forms):
    assert group_forms(*forms) == [[form] for form in forms]


def test_suffix_merge_stays_within_type_and_uses_most_frequent_name():
    counts = {("高血压", "病"): 2, ("高血压病", "病"): 3, ("感冒", "症状"): 4, ("感冒灵颗粒", "药"): 1}
    entities = merge_mentions(counts, MergeOptions(["病", "灵颗粒"], min_similarity=0.3, min_overlap=0.1))
    assert [(entity.name, entity.count) for entity in entities] == [("高血压病", 5), ("感冒", 4), ("感冒灵颗粒", 1)]


def test_suffix_merge_skips_ambiguous_stem():
    assert len(group_forms("吉林", "吉林省", "吉林市", suffixes=["省", "市"])) == 3


def test_similarity_merge_does_not_chain():
    groups = group_forms("甲乙丙丁戊", "甲乙丙丁己", "甲乙丙庚己", min_similarity=0.8, min_overlap=0.6)
    assert groups == [["甲乙丙丁戊", "甲乙丙丁己"], ["甲乙丙庚己"]]


def test_similarity_merge_requires_min_overlap():
    assert len(group_forms("甲乙丙丁戊", "甲乙丙丁己", min_similarity=0.8, min_overlap=0.9)) == 2


def test_similarity_merge_requires_equal_numbers():
    assert len(group_forms("苏州市第一人民医院", "苏州市第二人民医院", min_similarity=0.5)) == 2
