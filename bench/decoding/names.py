"""How exporters name a decoder's caches."""


def present_of(past: str) -> str:
    return past.replace("past_key_values", "present")


def is_growing(name: str) -> bool:
    return name.startswith("past_key_values") and ".encoder." not in name


def is_cross(name: str) -> bool:
    """Whether it is a cache of the encoder's keys or values, which only the first step makes."""
    return name.startswith("past_key_values") and ".encoder." in name
