// Spectral methods: a work-group transforms one complex signal, by Stockham's radix-2 FFT in local memory.
#define LENGTH 512
#define HALF (LENGTH / 2)

kernel void transform(global const float2 *signals, global float2 *spectra) {
  local float2 data[LENGTH];
  int t = get_local_id(0), first = get_group_id(0) * LENGTH;
  float2 even = signals[first + t], odd = signals[first + t + HALF];

  // Each pass joins pairs of transforms of `span` points.
  for (int span = 1; span < LENGTH; span *= 2) {
    int k = t % span, place = 2 * (t - k) + k;
    float angle = -M_PI_F * k / span, c = cos(angle), s = sin(angle);
    float2 turned = (float2)(c * odd.x - s * odd.y, s * odd.x + c * odd.y);
    data[place] = even + turned;
    data[place + span] = even - turned;
    barrier(CLK_LOCAL_MEM_FENCE);
    even = data[t];
    odd = data[t + HALF];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  spectra[first + t] = even;
  spectra[first + t + HALF] = odd;
}
