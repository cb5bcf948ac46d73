"""Keywords as the XML of a pipeline, which is then checked like any other."""

import os
from collections.abc import Iterable, Mapping

_ESCAPES = {code: f"&#{code};" for code in [*range(32), *b'&<"']}


def spell(value: object) -> str:
    """Returns a value as a pipeline writes it."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, list | tuple):
        return ", ".join(map(spell, value))
    return str(value)


def element(tag: str, keywords: Mapping[str, object], children: Iterable[str] = ()) -> str:
    """Returns an element with an attribute for each keyword that is not None."""
    attributes = ""
    for name, value in keywords.items():
        if not name.replace(":", "_").replace("-", "_").isidentifier():
            raise TypeError(f"{name!r} is not the name of an attribute")
        if value is not None:
            # Only a query has parameters, since any other text can be made in Python.
            text = spell(value) if name == "query" else spell(value).replace("${", "$${")
            attributes += f' {name.rstrip("_").replace("_", "-")}="{text.translate(_ESCAPES)}"'
    content = "".join(f"{child}\n" for child in children)
    return f"<{tag}{attributes}>\n{content}</{tag}>" if content else f"<{tag}{attributes}/>"
