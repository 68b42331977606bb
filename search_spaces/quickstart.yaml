# A tour of farm that needs no data. It runs on synthetic ultrasound-like phantoms, so its scores
# say nothing about patients.
name: quickstart
data: {layout: phantoms, count: 300}
split: {folds: 3, test: 0.2, seed: 0}
metric: auc
searches:
  frozen:
    model: features
    space:
      backbone: [mobilenetv2_100.ra_in1k, resnet18.a1_in1k]
      image_size: 128
      preprocess: [none, median]
      classifier:
        logistic: {C: [0.001, 0.1]}
        svm: {}
        knn: {}
        lightgbm: {}
  tuned:
    model: finetune
    sampler: tpe
    trials: 4
    epochs: 4
    space:
      backbone: mobilenetv2_100.ra_in1k
      image_size: 128
      unfreeze: 1
      optimizer: [adam, nadam]
      lr: {low: 3e-4, high: 3e-3, log: true}
      schedule: cosine
      augmentation: [mirror, ultrasound]
      attention: [none, cbam]
ensembles:
  blend: {method: top, size: 3}
