"""Limits on input, set well above real use. Past them ctxpager refuses quickly."""

MESSAGE_CHARACTERS = 128 * 2**20
NESTING = 100
FILE_BYTES = 2**30  # after decompression
