"""Reading documents: lines of text, lines of term counts, or a column of a table."""

from argparse import Namespace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..messages import counted, say
from . import spelling
from .arrays import read_array, read_sparse
from .parquet import read_parquet
from .readers import read_table
from .source import Source
from .table import Table
from .term_counts import parse_counts
from .text_tables.table import TextTable

_TABLE_SUFFIXES = {".csv", ".tsv", ".tab"}
_HEAD_LINES = 200


class Documents(NamedTuple):
    """A file's documents and, unless they are term counts, its rows for --keep-columns."""

    #: Strings, or a count matrix in which column k is the term with id k + 1.
    X: Any
    table: Table | None = None

    @property
    def height(self) -> int:
        return len(self.X) if isinstance(self.X, list) else self.X.shape[0]


def read_documents(args: Namespace) -> Documents:
    source = Source(args.file, args.encoding)
    if (matrix := read_sparse(source)) is not None:
        say(f"read {counted(matrix.shape[0], 'document')} as a sparse matrix of term counts")
        return Documents(matrix)
    if args.column is not None:
        if args.format:
            raise ValueError("--format is for one document per line, and --column for a table")
        return _column(source, args)
    if source.kind not in ("text", "JSON"):
        known = read_table(source, args, prose=True).all_titles
        raise ValueError(f"{args.file} has the columns {known}; choose one with --column")
    named_as_table = _TABLE_SUFFIXES & {suffix.lower() for suffix in args.file.suffixes}
    if (named_as_table or source.kind == "JSON") and not args.format:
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
        matrix = parse_counts(lines, top + 1)
        say(f"read {counted(matrix.shape[0], 'document')} as term counts, one per line")
        return Documents(matrix)
    texts = _without_blank_end(lines)
    _announce(texts, "one per line")
    return Documents(texts, Table([pl.Series(texts).str.strip_suffix("\r")], ["text"]))


def read_embeddings(path: Path) -> np.ndarray:
    """Return a row for each document, from NumPy's files or from Parquet."""
    source = Source(path)
    if source.kind in ("npy", "npz"):
        return read_array(source, None, "a file that holds only the embeddings")
    if source.kind != "Parquet":
        raise ValueError(f"--embeddings must be .npy, .npz or Parquet, which {path} is not")
    table = read_parquet(source)
    floats = [k for k, values in enumerate(table.columns) if values.dtype.is_float()]
    # Beside a column of lists, other numbers are scores and the like.
    chosen = [k for k in floats if table.names[k].endswith("]")] or floats
    if not chosen:
        raise ValueError(f"{path} has no columns of floats, or of equally long lists of them")
    say(f"embeddings: {table.titles(chosen)}")
    return np.column_stack([table.columns[k].to_numpy() for k in chosen])


def read_lines(path: Path, encoding: str) -> list[str]:
    return [line.strip() for line in _without_blank_end(_lines(Source(path, encoding)))]


def _lines(source: Source) -> list[str]:
    """Split at line feeds, so that a stray carriage return does not start a document."""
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
    table = read_table(source, args, None, prose=True)
    if not table.height:
        raise ValueError(f"{args.file} has no documents")
    column = table.find(args.column)
    if isinstance(table, TextTable) and args.header is None and not table.named_as(args.column):
        raise ValueError("with a numbered --column, pass --header or --no-header too")
    values = table.columns[column]
    if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        raise ValueError(f"column {table.title(column)} holds {values.dtype}, not text")
    documents = values.cast(pl.String).fill_null("").to_list()
    _announce(documents, f"column {table.title(column)}")
    return Documents(documents, table)
