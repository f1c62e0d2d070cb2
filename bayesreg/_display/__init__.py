"""The printed results, for a terminal and for a notebook."""
