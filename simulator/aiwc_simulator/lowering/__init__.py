"""Passes that turn a kernel and its helpers into one flat, analysed function."""
