# The vanilla CNN space of "Breast Cancer Classification with Various Optimized Deep Learning Methods",
# on IDC histopathology patches. Pass your copy with --data.
#
# The study states 18,432 combinations, and the values that it lists multiply to 27,648. Leaving out
# `kernel2: 4` gives its stated number and keeps the ends of every range.
#
# For the whole grid: --set searches.vanilla.sampler=grid --set budget=null
name: vanilla_cnn
data: {layout: idc}
split: {folds: 1, validation: 0.1, test: 0.1, seed: 0}
metric: auc
budget: 30m
searches:
  vanilla:
    model: vanilla
    sampler: tpe
    epochs: 9
    scheduler: {asha: {grace: 0.33, reduction: 3}}
    space:
      filters1: [32, 48, 64]
      kernel1: [3, 4, 5]
      dropout1: [0.2, 0.3, 0.4, 0.5]
      filters2: [64, 128, 192, 256]
      kernel2: [3, 5]
      dropout2: [0.2, 0.3, 0.4, 0.5]
      units: [64, 128, 192, 256]
      activation: [relu, tanh]
      linked:  # each optimizer at its default rate in Keras, which the study used
        - {optimizer: adam, lr: 1e-3}
        - {optimizer: sgd, lr: 1e-2}
      batch_size: 32
      augmentation:
        affine: {rotate: 40, shift: 0.2, zoom: 0.2, shear: 0.2, hflip: true}
