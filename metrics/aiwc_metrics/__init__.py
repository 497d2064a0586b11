"""Trace tiles in; numbers out. Knows no LLVM."""
