"""The model for many classes: voters that each score every class, and a blend that makes probabilities."""
