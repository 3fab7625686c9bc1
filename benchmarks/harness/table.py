"""The table in which every command prints its results."""


class MarkdownTable:
    """Prints each row as soon as it is known, since a benchmark takes minutes."""

    def __init__(self, *headings: str, first_width: int = 0) -> None:
        self._widths = [max(len(heading), 10) for heading in headings]
        self._widths[0] = max(len(headings[0]), first_width, 3)
        self.add(*headings)
        self.add(*["---"] * len(headings))

    def add(self, *cells: object) -> None:
        padded = (str(cell).ljust(width) for cell, width in zip(cells, self._widths, strict=True))
        print("|", " | ".join(padded), "|", flush=True)
