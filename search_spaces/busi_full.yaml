# The wide search on three-class BUSI (Al-Dhabyani et al. 2020), meant for GPUs.
# Pass your copy with --data. Without it, the images are fetched from Kaggle.
name: busi_full
data:
  layout: folders
  kaggle: aryashah2k/breast-ultrasound-images-dataset
split: {folds: 5, test: 0.2, seed: 0}
metric: auc
searches:
  frozen:
    model: features
    space:
      backbone:
        - mobilenetv2_100.ra_in1k
        - efficientnet_b0.ra_in1k
        - resnet50.tv_in1k
        - inception_v3.tv_in1k
        - densenet201.tv_in1k
        - vgg16.tv_in1k
        - convnext_tiny.fb_in22k
        - vit_small_patch14_dinov2.lvd142m
      image_size: [224, 336]
      preprocess: [none, median, {steps: [gaussian, clahe]}]
      augmentation: [none, ultrasound]
      test_views: mirror
      classifier:
        logistic: {C: [0.001, 0.01, 0.1]}
        lda: {}
        ridge: {}
        svm: {kernel: rbf, C: [1, 10]}
        knn: {}
        naive_bayes: {}
        qda: {}
        decision_tree: {}
        extra_trees: {}
        lightgbm: {num_leaves: [7, 31]}
        xgboost: {}
        random_forest: {}
        gradient_boosting: {}
        adaboost: {}

  cbam:
    model: finetune
    scheduler: none
    epochs: 30
    space:
      backbone: mobilenetv2_100.ra_in1k
      attention: [none, cbam, se]
      optimizer: [sgdm, adam, nadam]
      lr: [3e-4, 2e-3]
      schedule: onecycle
      preprocess: median
      augmentation: ultrasound

  tuned:
    model: finetune
    sampler: tpe
    trials: 300
    epochs: 30
    scheduler: {asha: {grace: 3, reduction: 3}}
    space:
      backbone:
        - mobilenetv2_100.ra_in1k
        - efficientnet_b0.ra_in1k
        - resnet50.tv_in1k
        - densenet201.tv_in1k
        - convnext_tiny.fb_in22k
        - vit_small_patch14_dinov2.lvd142m
      image_size: [224, 336]
      unfreeze: [1, 2, all]
      attention: [none, cbam, se]
      dropout: [0, 0.2, 0.5]
      optimizer: [sgdm, adam, adamw, nadam]
      lr: {low: 1e-5, high: 1e-2, log: true}
      weight_decay: [0, 1e-4, 1e-2]
      schedule: [cosine, onecycle]
      batch_size: [16, 32]
      balance: [none, weights, sampling]
      preprocess: [none, median, {steps: [gaussian, clahe]}]
      augmentation: [mirror, ultrasound]
      test_views: mirror
      classifier: [softmax, logistic, lightgbm]

ensembles:
  best_of_each: {method: top, per: backbone}
  greedy: {method: greedy}
