# The leaderboard's models with their default recipes. `--suite full` runs this on a corpus that has no published runs.
- seeds: [1, 2, 3]
  systems:
    - bilstm-crf
    - bilstm-attn-crf
    - idcnn-crf
    - idcnn5-crf
    - bilstm-softmax
    - bilstm-span
    - {name: bilstm-bigrams-crf, model: bilstm-crf, set: {bigrams: true, unknown_rate: 0.1}}
- systems: [bert-bilstm-crf, bert-crf, bert-softmax, bert-span]
  ensembles:
    - name: ensemble
      members: [bert-bilstm-crf, bilstm-crf, idcnn-crf]
      weights: [0.5, 0.3, 0.2]
