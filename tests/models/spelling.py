"""The same data under other labels."""


def respelled(table):
    """Return the `table` fixture with other first levels in g and h."""
    return table.assign(g=table.g.replace("a", "z"), h=table.h.replace("u", "w"))
