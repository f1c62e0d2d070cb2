"""The MAP and the posterior of a `Problem`."""
