"""The entry points that help to choose a radius."""
