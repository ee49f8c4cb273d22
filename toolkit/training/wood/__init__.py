"""Training of the wood networks."""
