// Short kernels that each stress one part of a GPU.
#define TILE 16

kernel void empty(global float *output) {}

kernel void copy_strided(global const float *input, global float *output, int stride) {
  int i = get_global_id(0);
  output[i] = input[i * stride];
}

kernel void copy_vectors(global const float4 *input, global float4 *output) {
  int i = get_global_id(0);
  output[i] = input[i];
}

kernel void triad(global const float *a, global const float *b, global float *output) {
  int i = get_global_id(0);
  output[i] = a[i] + 3 * b[i];
}

// Every work-item sums 64 elements of a buffer of mask + 1 elements, which selects the cache level.
kernel void sum_repeatedly(global const float *input, global float *output, int mask) {
  int i = get_global_id(0);
  float sum = 0;
  for (int k = 0; k < 64; k++) sum += input[(i + k * 66816) & mask];
  output[i] = sum;
}

kernel void transpose_naive(global const float *input, global float *output, int n) {
  int x = get_global_id(0), y = get_global_id(1);
  output[x * n + y] = input[y * n + x];
}

#define TRANSPOSE(name, width)                                                    \
  kernel void name(global const float *input, global float *output, int n) {      \
    local float tile[TILE][width];                                                \
    int u = get_local_id(0), v = get_local_id(1);                                 \
    int x = get_group_id(0) * TILE, y = get_group_id(1) * TILE;                   \
    tile[v][u] = input[(y + v) * n + x + u];                                      \
    barrier(CLK_LOCAL_MEM_FENCE);                                                 \
    output[(x + v) * n + y + u] = tile[u][v];                                     \
  }
TRANSPOSE(transpose_tiled, TILE)
TRANSPOSE(transpose_padded, TILE + 1)

kernel void stencil(global const float *input, global float *output, int n) {
  int x = get_global_id(0), y = get_global_id(1), i = y * n + x;
  if (x == 0 || y == 0 || x == n - 1 || y == n - 1) return;
  output[i] = input[i - n] + input[i - 1] + input[i + 1] + input[i + n] - 4 * input[i];
}

typedef struct { float a, b, c, d, e, f, g, h; } record;

kernel void gather_records(global const record *records, global const uint *indices, global float *output) {
  int i = get_global_id(0);
  global const record *r = records + indices[i];
  output[i] = r->a + r->b + r->c + r->d + r->e + r->f + r->g + r->h;
}

kernel void histogram_global(global const uint *indices, global uint *bins) {
  atomic_add(bins + indices[get_global_id(0)], 1u);
}

// For 256 bins and work-groups of 256. Each work-item counts 16 indices.
kernel void histogram_local(global const uint *indices, global uint *bins) {
  local uint counts[256];
  int u = get_local_id(0), start = get_group_id(0) * 4096 + u;
  counts[u] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int k = 0; k < 16; k++) atomic_add(counts + indices[start + k * 256], 1u);
  barrier(CLK_LOCAL_MEM_FENCE);
  if (counts[u]) atomic_add(bins + u, counts[u]);
}

kernel void sum_exponentials(global const float *input, global float *output, int count) {
  int i = get_global_id(0);
  float x = input[i], sum = 0;
  for (int k = 0; k < count; k++) sum += exp(-x * input[k]);
  output[i] = sum;
}

kernel void index_private(global const uint *indices, global float *output, int count) {
  int i = get_global_id(0);
  uint index = indices[i];
  float values[64], sum = 0;
  for (int k = 0; k < 64; k++) values[k] = k;
  for (int k = 0; k < count; k++) values[(index + 5 * k) % 64] += k;
  for (int k = 0; k < 64; k++) sum += values[k];
  output[i] = sum;
}
