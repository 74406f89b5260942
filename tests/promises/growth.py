"""Finds where today's interface or results fall short of what a release recorded."""

from math import inf, isclose

LOWER_LIMITS = ("minimum", "exclusiveMinimum", "minItems", "minLength", "minProperties")
UPPER_LIMITS = ("maximum", "exclusiveMaximum", "maxItems", "maxLength")


def breaks(then, now, path=""):
    """Each change to an interface that could stop a program, in words.

    A mapping may gain entries, unless they are required or are limits. A list may gain items, a
    limit may widen, and what was required may become optional. Anything else must stay equal.
    """
    if isinstance(then, list) and isinstance(now, list):
        return [f"{path} has lost {item!r}" for item in then if item not in now]
    if not (isinstance(then, dict) and isinstance(now, dict)):
        return [] if then == now else [f"{path} was {then!r}, and is {now!r}"]
    found = []
    for name in then | now:
        place, old, new = f"{path}/{name}", then.get(name), now.get(name)
        if name == "required" and True in (old, new):
            found += [] if old else [f"{path} has become required"]
        elif name in (*LOWER_LIMITS, *UPPER_LIMITS) and not isinstance(old or new, dict | list):
            sign = 1 if name in UPPER_LIMITS else -1
            was, still = (inf if limit is None else sign * limit for limit in (old, new))
            found += [f"{place} has narrowed from {old} to {new}"] if still < was else []
        elif name not in then:
            is_required = isinstance(new, dict) and new.get("required") is True
            found += [f"{place} is new and required"] if is_required else []
        elif name in now:
            found += breaks(old, new, place)
        elif name == "integer" and "number" in now:
            found += breaks(old, now["number"], place)
        else:
            found.append(f"{place} is gone")
    return found


def differences(then, now, tolerance, path=""):
    """Where a result differs by more than rounding. It may have gained fields."""
    if isinstance(then, dict) and isinstance(now, dict):
        parts = [(name, item, now.get(name, "missing")) for name, item in then.items()]
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        parts = zip(range(len(then)), then, now, strict=True)
    else:
        is_same = then == now or (
            isinstance(then, float)
            and isinstance(now, int | float)
            and isclose(then, now, rel_tol=tolerance, abs_tol=tolerance / 10)
        )
        return [] if is_same else [f"{path} was {then!r}, and is {now!r}"]
    return [
        line
        for name, old, new in parts
        for line in differences(old, new, tolerance, f"{path}/{name}")
    ]
