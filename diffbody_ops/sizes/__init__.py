"""A shop's size chart: from its text to the edit that gives a person each size."""
