"""Context managers: one for each row of the benchmark."""
