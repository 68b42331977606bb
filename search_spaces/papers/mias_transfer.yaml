# "A Transfer Learning-Based Deep Learning Model for Automated Breast Cancer Identification in
# Mammograms": VGG16 and ResNet50 on mini-MIAS in three classes. Pass your copy with --data.
#
# The study does not split by patient, and seals no test. For that protocol:
#   --set split.leaks=ignore_groups --set split.test=0
# For its other split: --set split.folds=1 --set split.validation=0.2
# It names its filters, transforms and dense classifier, but not their sizes, nor which layers learn.
# Crops to the lesion stand in for its removal of what is not breast.
name: mias_transfer
data: {layout: mias, crop: true}
split: {folds: 10, test: 0.2, seed: 0}
metric: accuracy
searches:
  transfer:
    model: finetune
    scheduler: none
    epochs: 50
    space:
      backbone: [vgg16.tv_in1k, resnet50.tv_in1k]
      image_size: 224
      preprocess: {steps: [median, clahe]}
      augmentation:
        custom: {rotate: 20, shift: 0.1, zoom: 0.1, hflip: true, vflip: true, noise: 0.02}
      unfreeze: head
      dense: 256
      dropout: 0.5
      optimizer: adam
      lr: 1e-3
      batch_size: 16
