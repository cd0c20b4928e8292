"""Selector, for `select.from`: passes an earlier selection on."""

from fscd.components.io import store
from fscd.schemas.selection import Selection


def run(out: str, selection: Selection) -> None:
    store.save(selection, out)
