// Dense linear algebra: blocked LU decomposition in place, without pivoting. L has a unit diagonal.
// Each round starts at row and column `corner`, and runs the three kernels in order.
#define TILE 16

// One work-group factorises the corner tile.
kernel void diagonal(global float *matrix, int n, int corner) {
  local float tile[TILE][TILE];
  int t = get_local_id(0);
  global float *block = matrix + corner * n + corner;
  for (int row = 0; row < TILE; row++) tile[row][t] = block[row * n + t];
  barrier(CLK_LOCAL_MEM_FENCE);

  for (int k = 0; k < TILE - 1; k++) {
    if (t > k) {
      float factor = tile[t][k] / tile[k][k];
      tile[t][k] = factor;
      for (int column = k + 1; column < TILE; column++) tile[t][column] -= factor * tile[k][column];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  for (int row = 0; row < TILE; row++) block[row * n + t] = tile[row][t];
}

// Half of a work-group solves for a tile of U, right of the corner. The other half solves for a tile of L, below it.
kernel void perimeter(global float *matrix, int n, int corner) {
  local float factors[TILE][TILE], tiles[2][TILE][TILE];
  int t = get_local_id(0) % TILE, below = get_local_id(0) / TILE, offset = (get_group_id(0) + 1) * TILE;
  global float *corner_block = matrix + corner * n + corner;
  global float *block = corner_block + (below ? offset * n : offset);
  for (int row = below; row < TILE; row += 2) factors[row][t] = corner_block[row * n + t];
  for (int row = 0; row < TILE; row++) tiles[below][row][t] = block[row * n + t];
  barrier(CLK_LOCAL_MEM_FENCE);

  for (int i = 0; i < TILE; i++) {
    if (below) {
      float sum = tiles[1][t][i];
      for (int k = 0; k < i; k++) sum -= tiles[1][t][k] * factors[k][i];
      tiles[1][t][i] = sum / factors[i][i];
    } else {
      float sum = tiles[0][i][t];
      for (int k = 0; k < i; k++) sum -= factors[i][k] * tiles[0][k][t];
      tiles[0][i][t] = sum;
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int row = 0; row < TILE; row++) block[row * n + t] = tiles[below][row][t];
}

// Subtracts L x U from the rest of the matrix. Nearly all of the work is here.
kernel void internal(global float *matrix, int n, int corner) {
  local float lower[TILE][TILE], upper[TILE][TILE];
  int x = get_local_id(0), y = get_local_id(1);
  int column = corner + TILE + get_global_id(0), row = corner + TILE + get_global_id(1);
  lower[y][x] = matrix[row * n + corner + x];
  upper[y][x] = matrix[(corner + y) * n + column];
  barrier(CLK_LOCAL_MEM_FENCE);

  float sum = 0;
  for (int k = 0; k < TILE; k++) sum += lower[y][k] * upper[k][x];
  matrix[row * n + column] -= sum;
}
