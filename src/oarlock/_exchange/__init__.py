"""Paddle's exported models: running their operators on our API, and writing ours as theirs."""
