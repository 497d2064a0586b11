"""Four matrix multiplies."""
