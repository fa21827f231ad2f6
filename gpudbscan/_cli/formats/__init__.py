"""Reading tables and documents from files."""
