"""Defaults and limits that the command's help states. This file imports nothing."""

TASKS = ("triplet", "odd-one-out")
"""The kinds of question that are simulated and served."""
RANDOM_SHARE = 0.1
FIRST_ANSWERS_AN_ITEM = 5
"""A collection starts with so many random questions, since there is nothing to choose by yet."""
MOST_QUESTIONS = 10_000_000
MOST_OPTIONS = 16

PLAN_ITEMS, PLAN_DIM, PLAN_COLLECTIONS = 100, 3, 6
PLAN_MODEL, PLAN_FLIP_RATE = "probit", 0.15
PLAN_ANSWERS_A_COORDINATE = 20
MOST_PLAN_ITEMS, MOST_PLAN_ANSWERS, MOST_COLLECTIONS = 100_000, 10_000_000, 1000
