"""The nouns of Kaizen, each defined once. All are frozen; change one with `replace`."""
