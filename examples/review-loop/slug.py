def slugify(title: str) -> str:
    """The part of a web address that stands for a title."""
    raise NotImplementedError
