"""From an edited avatar to its scene: the layers, shaped and posed."""
