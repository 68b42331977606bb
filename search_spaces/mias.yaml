# A starting point for mini-MIAS (Suckling et al. 1994), in three classes and split by patient.
# Pass your copy with --data. Films are cropped to the lesion, so the scores are for telling regions
# apart and not for finding them.
name: mias
data: {layout: mias, crop: true}
split: {folds: 5, seed: 0}
metric: auc
searches:
  frozen:
    model: features
    space:
      backbone: [densenet201.tv_in1k, convnext_tiny.fb_in22k, resnet50.tv_in1k]
      preprocess: [none, clahe]
      test_views: mirror
      balance: weights
      classifier:
        logistic: {C: [0.001, 0.01]}
        lda: {}
        svm: {kernel: rbf, C: 3}
  tuned:
    model: finetune
    trials: 6
    epochs: 15
    space:
      backbone: mobilenetv2_100.ra_in1k
      unfreeze: [1, 2]
      optimizer: adamw
      lr: {low: 3e-4, high: 3e-3, log: true}
      schedule: onecycle
      preprocess: [none, clahe]
      balance: weights
      augmentation: [flips, mammogram]
      test_views: mirror
ensembles:
  best_of_each: {method: top, per: backbone}
