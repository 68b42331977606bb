"""The metrics that a spec can rank on. Higher is better for each."""

PATIENT = "patient_"

METRICS = {
    "accuracy": "Share of images labelled right",
    "balanced_accuracy": "Mean recall of the classes",
    "sensitivity": "Recall",
    "specificity": "Share of negatives labelled negative",
    "precision": "Share of positive labels that are right; 0 if there are none",
    "f1": "Harmonic mean of precision and sensitivity",
    "auc": "Area under the ROC curve",
    "auc_pr": "Average precision",
    "mcc": "Matthews correlation coefficient, from -1 to 1",
    "patient_accuracy": "Share of patients labelled right by the mean of their images' probabilities",
    "patient_balanced_accuracy": "Balanced accuracy over patients",
    "patient_sensitivity": "Sensitivity over patients",
    "patient_specificity": "Specificity over patients",
    "patient_f1": "F1 over patients",
    "patient_auc": "Area under the ROC curve over patients",
    "patient_recognition_rate": "Mean, over patients, of the share of their images labelled right",
}
