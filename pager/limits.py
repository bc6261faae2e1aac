"""Limits on input, set well above real use. Past them ctxpager refuses quickly."""

MESSAGE_CHARACTERS = 128 * 2**20
MESSAGE_VALUES = 2**20  # strings, numbers, lists and objects in one message
NESTING = 100
FILE_BYTES = 2**30  # after decompression
SUMMARY_CHARACTERS = 100_000
JOURNAL_ENTRY_CHARACTERS = 100_000
