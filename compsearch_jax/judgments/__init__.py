"""Answers of every kind: their ids, checks, splits and batches."""
