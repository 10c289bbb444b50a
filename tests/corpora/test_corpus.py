from dataclasses import replace


def test_digests_depend_on_text_and_labels_but_not_ids(small_corpus):
    assert (
        replace(small_corpus, train=[replace(sentence, id="x") for sentence in small_corpus.train]).digest
        == small_corpus.digest
    )
    relabelled_corpus = replace(small_corpus, dev=[replace(sentence, entities=()) for sentence in small_corpus.dev])
    assert relabelled_corpus.digest != small_corpus.digest
    assert relabelled_corpus.test_digest == small_corpus.test_digest
