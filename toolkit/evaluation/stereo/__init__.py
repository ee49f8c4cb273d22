"""Scores dense matchers: metrics, maps side by side, the leaderboard and the monocular check."""
