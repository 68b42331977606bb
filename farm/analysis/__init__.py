"""Metrics and the leaderboard, computed from what the store holds."""
