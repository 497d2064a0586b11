// C = A x B in the four forms that Chilukuri, Milthorpe and Johnston (IWOCL 2020) compare.
// As in the paper, dimension 0 runs down the rows of C.
#define TILE 16

kernel void simple(global const float *a, global const float *b, global float *c, int n) {
  int i = get_global_id(0), j = get_global_id(1);
  float sum = 0;
  for (int k = 0; k < n; k++)
    sum += b[k * n + j] * a[i * n + k];
  c[i * n + j] = sum;
}

kernel void coalescedA(global const float *a, global const float *b, global float *c, int n) {
  local float tile_a[TILE][TILE];
  int i = get_global_id(0), j = get_global_id(1), u = get_local_id(0), v = get_local_id(1);
  float sum = 0;
  for (int base = 0; base < n; base += TILE) {
    tile_a[u][v] = a[i * n + base + v];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < TILE; k++)
      sum += tile_a[u][k] * b[(base + k) * n + j];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  c[i * n + j] = sum;
}

kernel void coalescedAB(global const float *a, global const float *b, global float *c, int n) {
  local float tile_a[TILE][TILE], tile_b[TILE][TILE];
  int i = get_global_id(0), j = get_global_id(1), u = get_local_id(0), v = get_local_id(1);
  float sum = 0;
  for (int base = 0; base < n; base += TILE) {
    tile_a[u][v] = a[i * n + base + v];
    tile_b[u][v] = b[(base + u) * n + j];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < TILE; k++)
      sum += tile_a[u][k] * tile_b[k][v];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  c[i * n + j] = sum;
}

kernel void coalescedABT(global const float *a, global const float *b, global float *c, int n) {
  local float tile_a[TILE][TILE], tile_b[TILE][TILE];
  int i = get_global_id(0), j = get_global_id(1), u = get_local_id(0), v = get_local_id(1);
  float sum = 0;
  for (int base = 0; base < n; base += TILE) {
    tile_a[v][u] = a[i * n + base + v];
    tile_b[u][v] = b[(base + u) * n + j];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < TILE; k++)
      sum += tile_a[k][u] * tile_b[k][v];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  c[i * n + j] = sum;
}
