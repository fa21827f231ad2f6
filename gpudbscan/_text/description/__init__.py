"""Describing topics by their terms and their typical documents."""
