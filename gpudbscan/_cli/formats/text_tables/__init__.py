"""CSV and its looser relatives: finding their layout, and parsing them."""
