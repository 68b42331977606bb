# The eleven models of "Breast Cancer Classification with Various Optimized Deep Learning Methods", on
# 10,000 IDC patches: the base CNN, its random search, seven frozen backbones, DenseNet201 from random
# weights, and an average. Pass your copy with --data.
#
# The study does not split by patient, and stops early on its validation set. For that protocol:
#   --set 'split.leaks=[ignore_groups, stop_on_scored]'
# The limit of 50 epochs is farm's. Rates are Keras's defaults. The subsample keeps the class shares of
# your copy, and the study's has 38% positives. It names an SVM and a random forest but gives no score
# for them, so they are not here. To leave out a backbone, --set the members of `average` too.
name: idc_models
data: {layout: idc, subsample: 10000}
split: {folds: 1, validation: 0.1, test: 0.1, seed: 0}
metric: accuracy
searches:
  base:
    model: vanilla
    scheduler: none
    epochs: 50
    space: &training
      image_size: 50
      normalize: unit
      batch_size: 32
      patience: 5
      augmentation:
        affine: {rotate: 40, shift: 0.2, zoom: 0.2, shear: 0.2, hflip: true}
  random:
    model: vanilla
    sampler: random
    trials: 10
    scheduler: none
    epochs: 50
    space:
      <<: *training
      filters1: [32, 48, 64]
      kernel1: [3, 4, 5]
      dropout1: [0.2, 0.3, 0.4, 0.5]
      filters2: [64, 128, 192, 256]
      kernel2: [3, 5]
      dropout2: [0.2, 0.3, 0.4, 0.5]
      units: [64, 128, 192, 256]
      activation: [relu, tanh]
      linked: [{optimizer: adam, lr: 1e-3}, {optimizer: sgd, lr: 1e-2}]
  frozen:
    model: finetune
    scheduler: none
    epochs: 50
    space:
      <<: *training
      # Its "DenseNet152" does not exist, and is most likely DenseNet201.
      backbone:
        - resnet50.tv_in1k
        - resnet152.tv_in1k
        - vgg16.tv_in1k
        - densenet201.tv_in1k
        - mobilenetv2_100.ra_in1k
        - efficientnet_b1.ft_in1k
        - nasnetalarge.tf_in1k
      unfreeze: head
      head: flatten
      dense: 32
      dropout: 0.3
  retrained:
    model: finetune
    scheduler: none
    epochs: 50
    space:
      <<: *training
      backbone: {densenet201.tv_in1k: {weights: random}}
      head: flatten
      dense: 32
      dropout: 0.3
ensembles:
  average:
    method: mean
    members:
      - {search: base}
      - search: frozen
        backbone: [vgg16.tv_in1k, densenet201.tv_in1k, mobilenetv2_100.ra_in1k, nasnetalarge.tf_in1k]
