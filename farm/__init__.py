"""A hyperparameter and benchmark farm for image classification."""
