"""Translates other tools' suite files into Kaizen's own keys."""
