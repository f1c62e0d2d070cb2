"""The penalties of ridge, the lasso and the elastic net, each with its solver."""
