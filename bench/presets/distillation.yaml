# A BERT teacher, and the curve of a BiLSTM student's F1 against transfer characters.
corpora: [cluener]
systems:
  - {model: bert-crf, set: {epochs: 2}}
  - name: bilstm-distilled-crf
    model: bilstm-crf
    set:
      teacher: bert-crf
      teacher_int8: true
      transfer_text: cmrc2018
      transfer_characters: [0, 500000, 1000000, 2000000]
      dropout: 0.25
      epochs: 10
      fgm_epsilon: 0
