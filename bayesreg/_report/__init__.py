"""All prose, figures and HTML."""
