"""Metrics, intervals, ensembles and the leaderboard, computed from what the store holds."""
