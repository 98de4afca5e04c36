import random
import re

from evolution_workers.safety.signs import Words


def test_words_are_found_wherever_they_stand():
    rng = random.Random(1)
    parts = ["my", "Name", "is", "zip", "unzip", "é", "7", " ", " ", "_", '": "', "\n"]
    for _ in range(300):
        text = "".join(rng.choices(parts, k=40))
        for needle in (" my name ", " is ", " zip ", "zip ", " name is my "):
            edge = "(?<![a-z])" * needle.startswith(" ")
            words = needle.strip().replace(" ", "[^a-z]")
            found = re.finditer(f"{edge}(?=({words})(?![a-z]))", text.lower())
            assert Words(text).places(needle) == [one.span(1) for one in found]
