"""Supervised pretraining of the relative-pose network."""
