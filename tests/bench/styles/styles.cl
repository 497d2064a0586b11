// Kernels in styles that the launches in ../cases lack.
uint mix32(uint x) {
  x = (x ^ (x >> 16)) * 0x7feb352du;
  x = (x ^ (x >> 15)) * 0x846ca68bu;
  return x ^ (x >> 16);
}

kernel void bitonic(global uint *keys, local uint *tile) {
  uint me = get_local_id(0), n = get_local_size(0);
  tile[me] = mix32(keys[get_global_id(0)]);
  for (uint size = 2; size <= n; size *= 2)
    for (uint gap = size / 2; gap; gap /= 2) {
      barrier(CLK_LOCAL_MEM_FENCE);
      uint other = me ^ gap;
      if (other > me) {
        uint a = tile[me], b = tile[other];
        if ((a > b) == ((me & size) == 0)) tile[me] = b, tile[other] = a;
      }
    }
  barrier(CLK_LOCAL_MEM_FENCE);
  keys[get_global_id(0)] = tile[me];
}

kernel void insertion(global uint *keys, uint length) {
  global uint *own = keys + get_global_id(0) * length;
  for (uint i = 0; i < length; i++) {
    uint key = mix32(own[i]), j = i;
    for (; j && own[j - 1] > key; j--) own[j] = own[j - 1];
    own[j] = key;
  }
}

kernel void scan(global int *values, local int *tile) {
  uint me = get_local_id(0);
  tile[me] = values[get_global_id(0)];
  for (uint gap = 1; gap < get_local_size(0); gap *= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    int before = me >= gap ? tile[me - gap] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    tile[me] += before;
  }
  values[get_global_id(0)] = tile[me];
}

kernel void stencil(global const double *in, global double *out) {
  int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
  int nx = get_global_size(0), ny = get_global_size(1), nz = get_global_size(2), at = (z * ny + y) * nx + x;
  if (!x || !y || !z || x == nx - 1 || y == ny - 1 || z == nz - 1) return;
  out[at] = in[at - 1] + in[at + 1] + in[at - nx] + in[at + nx] + in[at - nx * ny] + in[at + nx * ny] - 6 * in[at];
}

kernel void transpose(global const float *in, global float *out) {
  size_t x = get_global_id(0), y = get_global_id(1);
  out[x * get_global_size(1) + y] = in[y * get_global_size(0) + x];
}

// Rows of very different lengths, with columns near the diagonal.
kernel void sparse(global const float *values, global const float *x, global float *y, uint mask) {
  uint row = get_global_id(0), length = mix32(row) % 64 ? mix32(row) % 24 : 300;
  float sum = 0;
  for (uint k = 0; k < length; k++)
    sum += values[(row * 16 + k) & mask] * x[(row + mix32(row * 31 + k) % 2048) % get_global_size(0)];
  y[row] = sum;
}

kernel void blur(global const uchar *in, global uchar *out, constant uchar *weights) {
  int x = get_global_id(0), y = get_global_id(1), w = get_global_size(0), h = get_global_size(1), sum = 0;
  for (int j = 0; j < 3; j++)
    for (int i = 0; i < 3; i++) sum += weights[3 * j + i] * in[clamp(y + j - 1, 0, h - 1) * w + clamp(x + i - 1, 0, w - 1)];
  out[y * w + x] = sum / 45;
}

kernel void mandelbrot(global int *out) {
  float2 c = (float2)(get_global_id(0), get_global_id(1)) * 3.0f / get_global_size(0) - (float2)(2, 1.5f), z = 0;
  int steps = 0;
  for (; steps < 256 && dot(z, z) < 4; steps++) z = (float2)(z.x * z.x - z.y * z.y, 2 * z.x * z.y) + c;
  out[get_global_id(1) * get_global_size(0) + get_global_id(0)] = steps;
}

kernel void search(global const uint *sorted, global uint *found, uint n) {
  uint key = mix32(get_global_id(0)) % n, low = 0, high = n;
  while (low < high) {
    uint middle = (low + high) / 2;
    if (sorted[middle] < key) low = middle + 1;
    else high = middle;
  }
  found[get_global_id(0)] = low;
}

typedef struct { float x[3], v[3], mass; int id; float spare[9]; } record;
kernel void records(global record *r) {
  global record *own = r + get_global_id(0);
  for (int d = 0; d < 3; d++) own->x[d] += 0.5f * own->v[d] / own->mass;
}

kernel void smooth(global const float *in, global float *out) {
  size_t i = get_global_id(0);
  out[i] = in[i] + in[i + 1] + in[i + 2] + in[i + 3];
}

// One work-item of each group finishes the job alone.
kernel void leader(global const int *in, global int *out, local int *tile) {
  tile[get_local_id(0)] = in[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  if (get_local_id(0)) return;
  int sum = 0;
  for (uint i = 0; i < get_local_size(0); i++) sum ^= tile[i];
  out[get_group_id(0)] = sum;
}
