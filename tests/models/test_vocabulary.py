from zhner.models.vocabulary import Vocabulary


def test_vocabulary_folds_width_and_maps_rare_characters_to_unknown():
    vocabulary = Vocabulary().add_characters(["１京", "1京沪"], min_count=2)
    assert vocabulary.encode(["1１", "京沪"])["characters"].tolist() == [1, 1, 2, 0]


def test_bigrams_do_not_cross_sentences():
    texts = ["北京", "京北京"]
    vocabulary = Vocabulary().add_characters(texts).add_bigrams(texts, 2)
    assert vocabulary.bigrams == ["北京"]
    assert vocabulary.encode(["北京北", "", "京"])["bigrams"].tolist() == [1, 0, 0, 0]


def test_encode_is_correct_when_another_thread_replaces_the_lookup_table(monkeypatch):
    vocabulary = Vocabulary().add_characters(["京沪"])

    def replace_table(character):
        vars(vocabulary)["_ids_by_code_point"] = Vocabulary()._ids_by_code_point
        return character

    monkeypatch.setattr("zhner.models.vocabulary.fold_character", replace_table)
    assert vocabulary.encode_characters(["京沪津"]).tolist() == [1, 2, 0]
