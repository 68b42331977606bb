# A study of VGG16 transfer learning on all IDC patches. Pass your copy with --data.
#
# It does not split by patient. For that protocol: --set split.leaks=ignore_groups
# It gives no epochs, rates, widths or augmentation. Those here are Keras's defaults where it has one,
# and common choices where it has none.
name: idc_vgg16
data: {layout: idc}
split: {folds: 1, validation: 0.15, test: 0.15, seed: 0}
metric: accuracy
searches:
  vgg16:
    model: finetune
    scheduler: none
    space:
      backbone: vgg16.tv_in1k
      image_size: 224
      augmentation: flips
      dense: {value: [256, 64]}
      output: [sigmoid, softmax]
      optimizer: {adam: {eps: 1e-7}}
      batch_size: 32
      phases:
        steps:
          - {epochs: 10, lr: 1e-3, unfreeze: head}
          - {epochs: 10, lr: 1e-5, unfreeze: 1}
ensembles:
  average:
    method: mean
    members: [{search: vgg16}]
