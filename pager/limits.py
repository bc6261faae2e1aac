"""Limits on input, set well above real use. Past them ctxpager refuses quickly."""

MESSAGE_CHARACTERS = 128 * 2**20
MESSAGE_VALUES = 2**20  # strings, numbers, lists and objects in one message
NESTING = 100
FILE_BYTES = 2**30  # after decompression
SUMMARY_CHARACTERS = 100_000
JOURNAL_ENTRY_CHARACTERS = 100_000

# Past these, a PDF is kept and sent all the same, but its text is read only so far.
PDF_BYTES = 32 * 2**20
PDF_PAGES = 1_000
PDF_CHARACTERS = 4_000_000
PDF_SECONDS = 20
