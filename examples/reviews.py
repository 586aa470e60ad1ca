"""A few made-up film reviews, in place of a data set."""

TEXTS = [
    f"The {part} was {opinion}."
    for part in ("acting", "ending", "music", "plot")
    for opinion in ("awful", "superb", "dull", "moving")
]
LABELS = [0, 1] * 8
SUMMARIES = [("I disliked it.", "I liked it.")[label] for label in LABELS]
