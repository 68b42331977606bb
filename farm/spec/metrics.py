"""The metrics that a spec can rank on. Higher is better for each."""

METRICS = {
    "accuracy": "Share of images labelled right",
    "balanced_accuracy": "Mean recall of the classes",
    "sensitivity": "Recall",
    "specificity": "Share of negatives labelled negative",
    "precision": "Share of positive labels that are right; 0 if there are none",
    "f1": "Harmonic mean of precision and sensitivity",
    "auc": "Area under the ROC curve",
    "auc_pr": "Average precision",
}
