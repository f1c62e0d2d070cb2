"""Reading the user's tables and vectors, whatever library holds them."""
