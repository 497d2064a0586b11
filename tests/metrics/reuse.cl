kernel void scatter(global volatile int *data, int steps, int size) {
  int i = get_global_id(0);
  for (int step = 0; step < steps; step++) data[(i * i + step * step * 7) % size];
}

kernel void sweep(global volatile int *data, int steps, int size) {
  for (int step = 0; step < steps; step++)
    data[((get_group_id(0) * steps + step) * get_local_size(0) + get_local_id(0)) % size];
}

kernel void rows(volatile global int *a, int length) {
  for (int k = 0; k < length; k++) a[get_local_id(0) * length + k];
}
