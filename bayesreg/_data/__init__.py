"""Files, tables and formulas → `Design` → `Compressed`."""
