"""From tables and formulas to rows of numbers and their sufficient statistics."""
