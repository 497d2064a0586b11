// Small kernels whose work-items and work-groups do different things.
kernel void early_return(global int *a, int n) {
  int i = get_global_id(0);
  if (i >= n || i % 3 == 1) return;
  for (int k = 0; k < i % 7; k++) a[i] += a[n + k * i];
}

kernel void idle_groups(global int *a, int n) {
  if (get_group_id(0) % 3) return;
  a[get_global_id(0)] = a[n + get_local_id(0) / 2];
}

void exchange(local int *tile, int value) {
  barrier(CLK_LOCAL_MEM_FENCE);
  tile[get_local_id(0)] = value;
  barrier(CLK_LOCAL_MEM_FENCE);
}

// Rows overflow at different times, between barriers that are in a helper.
kernel void long_and_short(global int *a, int n) {
  local int tile[64];
  int me = get_local_id(0), sum = 0;
  for (int round = 0; round < 3; round++) {
    exchange(tile, sum);
    for (int k = 0; k < (me % 5 == round ? 900 : me); k++) sum += k % 2 ? tile[k % get_local_size(0)] : a[n + (k * me) % n];
  }
  a[get_global_id(0)] = sum;
}

// Some work-items run out of fuel long before they fill a row.
kernel void mostly_arithmetic(global int *a, int n) {
  uint x = get_global_id(0);
  for (int k = 0; k < 3000; k++) {
    x = x * 1664525u + 1013904223u;
    if (get_local_id(0) == 2 || x % 1000 == 0) x += a[n + x % n];
  }
  a[get_global_id(0)] = x;
}

typedef struct { int words[300]; } big;
constant short table[5] = {3, 1, 4, 1, 5};

kernel void mixed_sizes(global int *a, int n) {
  int i = get_global_id(0);
  global char *bytes = (global char *)(a + n);
  big copy = ((global big *)(a + n))[i % 3];
  long sum = bytes[i * 37] + ((global short *)bytes)[2000 + i * 3] + ((global long *)bytes)[600 + table[i % 5]];
  float4 vector = vload4(i, (global float *)(a + n) + 1301);
  a[i] = sum + copy.words[i] + as_int(vector.x);
}

kernel void chosen_buffer(global int *a, int n) {
  local int first[8], second[300];
  local int *tiles[2] = {first, second};
  int me = get_local_id(0);
  if (me < 8) first[me] = second[me] = me;
  barrier(CLK_LOCAL_MEM_FENCE);
  a[get_global_id(0)] = tiles[me % 2][me % 8];
}

kernel void jumps(global int *a, int n) {
  int i = get_global_id(0), k = 0, sum = 0;
  if (i % 2) goto middle;
top:
  sum += a[n + k];
middle:
  switch (k % 3) {
  case 0: sum += a[n + i + k]; break;
  case 1: sum -= a[n + 2 * i];
  }
  if (++k < 500 + i) goto top;
  a[i] = sum;
}
