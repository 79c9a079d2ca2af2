"""The model of the data, and the tools that every method shares."""
