"""CSV and its looser relatives: finding their layout, parsing them, and writing CSV."""
