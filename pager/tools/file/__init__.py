"""The context as a text file, which a model or a person edits with ordinary tools."""
