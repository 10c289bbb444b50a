import pytest


@pytest.mark.parametrize(
    ("words", "expected_entities"),
    [
        ("林/nr 岚/nr 欧阳/nr 晓川/nr 沈/nr 知秋/nr", ["林岚/PER", "欧阳晓川/PER", "沈知秋/PER"]),
        ("晓川/nr 知秋/nr 林/nr 岚/nr", ["晓川/PER", "知秋/PER", "林岚/PER"]),
        ("林/nr 沈/nr 知秋/nr 和/c 林/nr 老师/n", ["林沈知秋/PER", "林/PER"]),
        ("[苏州/ns 丝绸/n 研究所/n]nt 江苏/ns [苏州/ns 园区/n]ns", ["苏州丝绸研究所/ORG", "江苏/LOC", "苏州园区/LOC"]),
        ("[苏州/ns 周刊/n]nz 1/2/m", ["苏州/LOC"]),
    ],
)
def test_wordpos_merges_person_names_and_bracketed_compounds(parse_content, words, expected_entities):
    assert parse_content(f"19980101-01-001-001/m  {words}")[0][1] == expected_entities
