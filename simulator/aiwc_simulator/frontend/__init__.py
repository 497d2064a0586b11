"""Clang: from OpenCL C to LLVM IR and kernel signatures."""
