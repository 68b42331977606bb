# "Employing transfer learning for breast cancer detection using deep learning models":
# benign against malignant on BUSI. Pass your copy with --data.
#
# The study counts 1,312 images, which is BUSI's 647 with their 665 masks. For that protocol:
#   --set 'split.leaks=[ignore_groups, count_masks]'
# For the split of its fine-tuning: --set 'split={folds: 1, validation: 0.1, test: 0.1}'
name: busi_transfer
data:
  layout: folders
  kaggle: aryashah2k/breast-ultrasound-images-dataset
  classes: [benign, malignant]
# Its table looks like ten folds on the 80% that it trains on.
split: {folds: 10, test: 0.2, seed: 0}
metric: accuracy
searches:
  table:
    model: features
    scheduler: none
    defaults: library
    space:
      backbone: &backbones
        [mobilenetv2_100.ra_in1k, inception_v3.tv_in1k, resnet50.tv_in1k, vgg16.tv_in1k]
      preprocess: &filters {steps: [gaussian, clahe]}
      classifier:
        lightgbm: {}
        xgboost: {}
        logistic: {}
        gradient_boosting: {}
        knn: {}
        extra_trees: {}
        random_forest: {}
        adaboost: {}
        svm: {kernel: linear}
        ridge: {}
        decision_tree: {}
        lda: {}
        qda: {pca: 32}  # scikit-learn refuses a class with fewer images than features
        naive_bayes: {}
  two_phases:
    model: finetune
    scheduler: none
    space:
      backbone: *backbones
      preprocess: *filters
      # The study names these transforms and not their strengths.
      augmentation:
        custom: {rotate: 20, hflip: true, vflip: true, zoom: 0.1, elastic: 0.02}
      output: sigmoid
      optimizer: {adam: {eps: 1e-7}}  # Keras's epsilon and batch size
      batch_size: 32
      phases:
        steps:
          - {epochs: 50, lr: 1e-4, unfreeze: head}
          - {epochs: 50, lr: 1e-4, unfreeze: all}
