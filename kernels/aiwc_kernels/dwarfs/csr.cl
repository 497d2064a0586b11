// Sparse linear algebra: y = A x, with A in compressed sparse rows and a work-item to a row.
kernel void multiply(global const int *row_start, global const int *columns, global const float *values,
                     global const float *x, global float *y, int rows) {
  int row = get_global_id(0);
  if (row >= rows) return;
  float sum = 0;
  for (int k = row_start[row], end = row_start[row + 1]; k < end; k++)
    sum += values[k] * x[columns[k]];
  y[row] = sum;
}
