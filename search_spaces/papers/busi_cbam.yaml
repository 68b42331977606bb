# "A novel approach for breast cancer detection using a Nesterov accelerated adam optimizer with an
# attention mechanism": MobileNetV2 with CBAM on three-class BUSI. Pass your copy with --data.
#
# To see what augmenting before the split would give, with no test set as in the study:
#   --set 'split.leaks=[ignore_groups, augment_first]' --set split.test=0
# For its other split: --set split.folds=1 --set split.validation=0.2
# Its table of settings is missing. The rate is the one that it recommends, and the epochs, batch
# size and strengths are common choices.
name: busi_cbam
data:
  layout: folders
  kaggle: aryashah2k/breast-ultrasound-images-dataset
split: {folds: 10, test: 0.2, seed: 0}
metric: accuracy
searches:
  # Each step adds to the one before. Batches need one size, so even the raw images are resized.
  ablation:
    model: finetune
    scheduler: none
    epochs: 30
    space:
      backbone: mobilenetv2_100.ra_in1k
      attention: cbam
      optimizer: nadam
      lr: 2e-3
      batch_size: 32
      linked:
        - {normalize: none}
        - {normalize: none, preprocess: median}
        - {normalize: unit, preprocess: median}
        - &whole
          normalize: unit
          preprocess: median
          balance: augment
          augmentation:
            custom: {rotate: 20, hflip: true, vflip: true, blur: 1, contrast: 0.2, sharpen: 1}
  # The last step again, under the other two optimizers.
  optimizers:
    model: finetune
    scheduler: none
    epochs: 30
    space:
      <<: *whole
      backbone: mobilenetv2_100.ra_in1k
      attention: cbam
      optimizer: [sgdm, adam]
      lr: 2e-3
      batch_size: 32
