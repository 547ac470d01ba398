"""Reinforcement learning, imitation and pretraining."""
