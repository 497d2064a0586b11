"""LLVM IR as small typed objects."""
