"""OpenCL C in; buffers and trace tiles out. Knows no metric."""
