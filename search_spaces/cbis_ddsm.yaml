# A starting point for CBIS-DDSM (Lee et al. 2017), benign against malignant, on its lesion crops.
# Pass your copy with --data. Its own test set is sealed, and the rest is split by patient.
name: cbis_ddsm
data: {layout: cbis-ddsm, crop: true}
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
    epochs: 9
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
