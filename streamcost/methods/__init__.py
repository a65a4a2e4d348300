"""Costing and the Biased Minimax Probability Machine (BMPM), as a library that needs no daemon."""
