"""What is computed from neighbours, on any engine."""
