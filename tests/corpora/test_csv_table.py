def test_tsv_splits_on_sentence_id_and_reads_bare_quote_as_token(parse_content):
    text = 'sentence_id\tchar\ttag\n1\t"\tO\n1\t沪\tB-LOC\n2\t""""\tO\n2\t"\tO'
    assert parse_content(text) == [('"沪', ["沪/LOC"]), ('""', [])]
