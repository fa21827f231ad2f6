"""Documents as lines of `term count term count ...`, as in CLUTO's sparse matrices."""

import numpy as np
import polars as pl
from scipy import sparse


def parse_counts(lines: list[str], first_line: int) -> sparse.csr_array:
    """Return a row for each line, below CLUTO's header `rows terms entries` if there is one."""
    header = lines[0].split()
    has_header = len(header) == 3 and all(map(str.isdecimal, header))
    lengths, pairs = _parse_pairs(lines[has_header:], first_line + has_header)
    count = len(np.trim_zeros(lengths, "b"))  # Blank lines at the end are no documents.
    if has_header:
        if not count <= int(header[0]) <= len(lengths) or int(header[2]) != len(pairs):
            raise ValueError(
                f"line {first_line} declares {header[0]} documents and {header[2]} counts, "
                f"but the file has {count} and {len(pairs)}"
            )
        count = int(header[0])
    terms, starts = pairs[:, 0].astype(np.int64), np.append(0, np.cumsum(lengths[:count]))
    return sparse.csr_array((pairs[:, 1], terms - 1, starts), (count, terms.max(initial=1)))


def _parse_pairs(lines: list[str], first_line: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the number of pairs on each line, and the (term, count) pairs of all lines."""
    texts = pl.Series(lines, dtype=pl.String).str.strip_chars()
    words = texts.str.replace_all(r"\s{2,}|[^\S ]", " ").str.split(" ")
    lengths = np.where(texts == "", 0, words.list.len()).astype(np.int64)
    numbers = words.filter(texts != "").explode().cast(pl.Float64, strict=False).to_numpy()
    # A term that is not a whole number from 1, or a negative count, spoils its line.
    valid = (numbers >= 0) & (numbers < 2**31)
    valid[::2] &= (numbers[::2] >= 1) & (numbers[::2] == np.floor(numbers[::2]))
    faulty = lengths % 2 == 1
    faulty[np.searchsorted(np.cumsum(lengths), np.flatnonzero(~valid), "right")] = True
    if faulty.any():
        raise ValueError(
            f"line {first_line + faulty.argmax()} is not pairs of a term id from 1 and a count; "
            "if the file holds text, pass --format lines"
        )
    return lengths // 2, numbers.reshape(-1, 2)
