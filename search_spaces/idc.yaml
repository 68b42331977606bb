# A starting point for IDC histopathology patches (Cruz-Roa et al. 2014), split by patient.
# Pass your copy with --data. It takes 20,000 patches; --set data.subsample=null takes them all.
name: idc
data: {layout: idc, subsample: 20000}
split: {folds: 3, test: 0.2, seed: 0}
metric: auc
searches:
  frozen:
    model: features
    space:
      backbone: [mobilenetv2_100.ra_in1k, resnet18.a1_in1k, densenet121.ra_in1k]
      image_size: 96
      balance: weights
      classifier:
        logistic: {C: [0.001, 0.01]}
        lda: {}
        lightgbm: {num_leaves: 31}
  small:
    model: vanilla
    trials: 12
    epochs: 9
    space:
      filters1: [32, 64]
      filters2: [64, 128]
      units: [64, 128]
      lr: {low: 5e-4, high: 4e-3, log: true}
      schedule: onecycle
      normalize: symmetric
      balance: weights
      augmentation: [flips, histology]
      test_views: flips
  tuned:
    model: finetune
    epochs: 4
    space:
      backbone: resnet18.a1_in1k
      image_size: 64
      optimizer: adamw
      lr: [3e-4, 1e-3]
      schedule: onecycle
      batch_size: 64
      balance: weights
      augmentation: flips
      test_views: flips
ensembles:
  best_of_each: {method: top, per: search}
