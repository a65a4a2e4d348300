"""The online model: feature encoding, the voters and their blend. It changes only by applying lessons."""
