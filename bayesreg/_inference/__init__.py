"""A `Problem` → its mode, its posterior draws, and predictions from them."""
