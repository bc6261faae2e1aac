"""The store in a folder, on LMDB."""
