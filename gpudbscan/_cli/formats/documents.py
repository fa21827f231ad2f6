"""Reading documents: lines of text, lines of term counts, or a column of a table."""

from argparse import Namespace
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

from ..messages import counted, say
from . import spelling
from .arrays import read_array
from .source import Source
from .table import Table

_TABLE_ENDINGS = {".csv", ".tsv", ".tab"}
_HEAD_LINES = 200
#: Strings and their rows for --keep-columns, or counts in which column k is the term with id k + 1.
Documents = tuple[list[str], Table] | tuple[sparse.csr_array, None]


def read_documents(args: Namespace) -> Documents:
    source = Source(args.file, args, whole_rows=True)
    if source.kind == "sparse matrix" and (matrix := source.read_table().sparse) is not None:
        say(f"read {counted(matrix.shape[0], 'document')} as a sparse matrix of term counts")
        return matrix, None
    if args.column is not None:
        if args.format:
            raise ValueError("--format is for one document per line, and --column for a table")
        return _column(source, args)
    if source.kind not in ("text", "JSON", "XML"):
        known = source.read_table().titles()
        raise ValueError(f"{args.file} has the columns {known}; choose one with --column")
    if (source.ending in _TABLE_ENDINGS or source.kind == "JSON") and not args.format:
        raise ValueError(
            f"{args.file} is a table; name the column of documents with --column, "
            "or pass --format lines to take each line as one"
        )
    return _one_per_line(source, args)


def _one_per_line(source: Source, args: Namespace) -> Documents:
    top = args.skip_lines + bool(args.header)
    lines = _lines(source)[top:]
    if args.skip_footer:
        lines = _without_blank_end(lines)[: -args.skip_footer]
    head = [line.split() for line in lines[:_HEAD_LINES] if line.strip()]
    if not head and not any(map(str.strip, lines)):
        raise ValueError(f"{args.file} has no documents")
    numeric = sum(all(map(spelling.is_number, words)) for words in head)
    if args.format == "counts" or (args.format is None and 2 * numeric > len(head)):
        matrix = _parse_counts(lines, top + 1)
        say(f"read {counted(matrix.shape[0], 'document')} as term counts, one per line")
        return matrix, None
    texts = _without_blank_end(lines)
    _announce(texts, "one per line")
    return texts, Table([pl.Series(texts).str.strip_suffix("\r")], ["text"])


def read_embeddings(path: Path, args: Namespace) -> np.ndarray:
    """Return a row for each document, from NumPy's files or from Parquet."""
    source = Source(path, args)
    if source.kind in ("npy", "npz"):
        with source.parsing() as file:
            return read_array(file, None, "a file that holds only the embeddings")
    if source.kind != "Parquet":
        raise ValueError(f"--embeddings must be .npy, .npz or Parquet, which {path} is not")
    table = source.read_table()
    floats = [k for k, values in enumerate(table.columns) if values.dtype.is_float()]
    # Beside a column of lists, other numbers are scores and the like.
    chosen = [k for k in floats if table.names[k].endswith("]")] or floats
    if not chosen:
        raise ValueError(f"{path} has no columns of floats, or of equally long lists of them")
    say(f"embeddings: {table.titles(chosen)}")
    return np.column_stack([table.columns[k].to_numpy() for k in chosen])


def read_lines(path: Path, args: Namespace) -> list[str]:
    return [line.strip() for line in _without_blank_end(_lines(Source(path, args)))]


def _lines(source: Source) -> list[str]:
    """Split at line feeds, so that a stray carriage return does not start a document."""
    with source.parsing():
        text = "".join(source.lines())
    ending = "\n" if "\n" in text else "\r"
    return text.removesuffix(ending).split(ending)


def _without_blank_end(lines: list[str]) -> list[str]:
    return lines[: next((n for n in range(len(lines), 0, -1) if lines[n - 1].strip()), 0)]


def _announce(documents: list[str], origin: str) -> None:
    if long := sum("\n" in document for document in documents):
        origin += f"; {long:,} with line breaks"
    if empty := sum(not document.strip() for document in documents):
        origin += f"; {empty:,} empty"
    say(f"read {counted(len(documents), 'document')}, {origin}")


def _column(source: Source, args: Namespace) -> Documents:
    table = source.read_table()
    if not table.height:
        raise ValueError(f"{args.file} has no documents")
    column = table.find(args.column)
    may_lack_header = source.kind in ("text", "spreadsheet") and args.header is None
    if may_lack_header and not table.named_as(args.column):
        raise ValueError("with a numbered --column, pass --header or --no-header too")
    values = table.columns[column]
    if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        raise ValueError(f"column {table.title(column)} holds {values.dtype}, not text")
    documents = values.cast(pl.String).fill_null("").to_list()
    _announce(documents, f"column {table.title(column)}")
    return documents, table


def _parse_counts(lines: list[str], first_line: int) -> sparse.csr_array:
    """Return a row for each line of `term count term count ...`, below any header of CLUTO's."""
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
