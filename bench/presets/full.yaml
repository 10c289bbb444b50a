# The runs of the published leaderboard. To keep CPU time affordable, BERT trains for one or two epochs on the larger
# corpora, and some small models without adversarial passes.
- corpora: [cluener]
  seeds: [1, 2, 3]
  systems:
    - &bilstm {model: bilstm-crf, set: &plain {fgm_epsilon: 0}}
    - &attention {model: bilstm-attn-crf, set: *plain}
    - &idcnn {model: idcnn-crf, set: *plain}
    - idcnn5-crf
    - {model: bilstm-softmax, set: *plain}
- corpora: [cluener]
  systems:
    - &bert-bilstm {model: bert-bilstm-crf, set: {epochs: 2}}
    - &bert {model: bert-crf, set: {epochs: 2}}
    - &bert-softmax {model: bert-softmax, set: {epochs: 2}}
  ensembles:
    - name: ensemble
      members: [bert-bilstm-crf, bilstm-crf, idcnn-crf]
      weights: [0.5, 0.3, 0.2]
- corpora: [cluener]
  seeds: [2, 3]
  systems: [*bert-bilstm, *bert, *bert-softmax]
  exports: [{system: bert-crf, int8: true}]
- corpora: [cluener]
  systems:
    - {name: bert-3epochs-crf, model: bert-crf}
    - name: bilstm-distilled-crf
      model: bilstm-crf
      set:
        <<: &student {<<: *plain, teacher: bert-crf, teacher_int8: true, transfer_text: cmrc2018, dropout: 0.25, epochs: 10}
        transfer_characters: [0, 500000, 1000000, 2000000]
- corpora: [cluener]
  seeds: [2, 3]
  systems:
    - {name: bilstm-distilled-crf, model: bilstm-crf, set: {<<: *student, transfer_characters: [1000000, 2000000]}}
- corpora: [peoples-daily, msra]
  systems:
    - *bilstm
    - *attention
    - *idcnn
    - &bigrams {name: bilstm-bigrams-crf, model: bilstm-crf, set: {<<: *plain, bigrams: true, unknown_rate: 0.1}}
- corpora: [peoples-daily, peoples-daily-1998]
  seeds: [1, 2, 3]
  systems: [idcnn5-crf]
- corpora: [peoples-daily]
  systems: [*bert, *bert-bilstm]
- corpora: [msra]
  systems:
    - {model: idcnn5-crf, set: {warmup: 0.05}}
    - &bert-one-epoch {model: bert-crf, set: {epochs: 1}}
    - {model: bert-bilstm-crf, set: {epochs: 1}}
- corpora: [peoples-daily-1998]
  systems: [*bilstm, *attention, *idcnn, *bigrams, *bert-one-epoch]
- corpora: [resume, weibo]
  seeds: [1, 2, 3]
  systems: [bilstm-crf, bilstm-attn-crf, idcnn-crf, idcnn5-crf]
- corpora: [resume, weibo]
  systems: [bert-crf, bert-span]
- corpora: [cmeee]
  seeds: [1, 2, 3]
  systems: [bilstm-crf, bilstm-span]
- corpora: [cmeee]
  systems: [*bert-one-epoch, {model: bert-span, set: {epochs: 1}}]
- corpora: [msra, peoples-daily-1998]
  evaluate: [jieba]
