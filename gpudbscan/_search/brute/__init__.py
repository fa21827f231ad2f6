"""The brute engine, for input so small that compiling another engine would take longer.

Array code finds a lower bound on the distance of every pair, and lists the references of each
query in the order of those bounds. One short kernel reads the lists, and asks the metric's formula
about each pair that the bounds leave open. It is seldom worth compiling.
"""

from .cost import is_quickest
from .engine import BruteIndex

__all__ = ["BruteIndex", "is_quickest"]
