# Three-class BUSI breast ultrasound (Al-Dhabyani et al. 2020), at a size that a laptop can finish.
# Pass your copy with --data. Without it, the images are fetched from Kaggle.
name: busi
data:
  layout: folders
  kaggle: aryashah2k/breast-ultrasound-images-dataset
split: {folds: 5, test: 0.2, seed: 0}
metric: auc
searches:
  # One linear probe for each backbone. None is pruned, because the ensembles want them all.
  probes:
    model: features
    scheduler: none
    space:
      backbone: &backbones
        - densenet201.tv_in1k
        - convnext_tiny.fb_in22k
        - vit_small_patch14_dinov2.lvd142m
        - mobilenetv2_100.ra_in1k
      image_size: 224
      test_views: mirror
      classifier: logistic

  # The same features under other classifiers.
  classifiers:
    model: features
    space:
      backbone: *backbones
      image_size: 224
      test_views: mirror
      classifier:
        logistic: {C: [0.003, 0.03]}
        lda: {}
        svm: {kernel: rbf, C: 3}
        knn: {}
        extra_trees: {}
        lightgbm: {}
        xgboost: {}

  # What denoising and augmented views are worth, on the cheapest backbone.
  inputs:
    model: features
    space:
      backbone: mobilenetv2_100.ra_in1k
      preprocess: [none, median, {steps: [gaussian, clahe]}]
      augmentation: [none, ultrasound]
      classifier: [logistic, lda]

  # MobileNetV2 with CBAM under three optimizers, each on all folds, for `farm compare --by optimizer`.
  # At 224 pixels they take twice as long, which is too long for two cores without bf16.
  cbam:
    model: finetune
    scheduler: none
    epochs: 5
    space:
      backbone: mobilenetv2_100.ra_in1k
      image_size: 160
      attention: cbam
      unfreeze: 2
      optimizer: [sgdm, adam, nadam]
      lr: 2e-3
      schedule: onecycle
      augmentation: ultrasound

  # All four axes at once.
  tuned:
    model: finetune
    sampler: tpe
    trials: 8
    epochs: 5
    space:
      backbone: [mobilenetv2_100.ra_in1k, resnet18.a1_in1k]
      image_size: 160
      attention: [none, cbam, se]
      unfreeze: 1
      optimizer: [adam, nadam]
      lr: {low: 5e-4, high: 4e-3, log: true}
      schedule: onecycle
      augmentation: [mirror, ultrasound]
      classifier: [softmax, logistic]

ensembles:
  # Its members are fixed here, before any score is known.
  blend:
    method: mean
    members: [{search: probes}, {search: cbam, optimizer: adam}]
  greedy: {method: greedy}
