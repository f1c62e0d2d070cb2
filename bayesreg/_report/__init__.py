"""Tables and arrays in; text, figures and HTML out. Nothing here knows about a model."""
