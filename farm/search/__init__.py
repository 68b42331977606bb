"""Scheduling trials. Only this package imports Ray or Optuna."""
