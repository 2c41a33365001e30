"""The words of a text, cut down so that related texts share some."""

import re

_STEM = 5
# Scripts that put no space between words, or glue endings on, are compared two signs at a time.
_DENSE = "\u3040-\u9fff\uac00-\ud7af"
_COMMON = """
about after all also and any are because been before but can could did does for from had has have
how into its may more most must not now one only other our out over shall should some than that the
their them then there these they this too use was were what when where which while who why will
with would you your an as at be by do if in is it me my no of on or so to up us we
"""
_IGNORED = frozenset(_COMMON.split())


def stems(text: str) -> set[str]:
    """`measure`, `measures` and `measurement` have one stem."""
    words = re.findall(rf"[^\W_{_DENSE}]{{2,}}", text.casefold())
    pairs = re.findall(rf"(?=([{_DENSE}]{{2}}))", text)
    return {word.removesuffix("s")[:_STEM] for word in words if word not in _IGNORED} | set(pairs)
