// Structured grids: speckle-reducing anisotropic diffusion (Yu and Acton, 2002) of a square image.

// The differences towards the north, south, west and east. Nothing flows over the border.
float4 differences(global const float *image, float centre, int x, int y, int n) {
  return (float4)(image[max(y - 1, 0) * n + x], image[min(y + 1, n - 1) * n + x],
                  image[y * n + max(x - 1, 0)], image[y * n + min(x + 1, n - 1)]) - centre;
}

// Near 1 where the image varies no more than speckle does, and near 0 at an edge.
kernel void coefficients(global const float *image, global float *diffusivity, float speckle, int n) {
  int x = get_global_id(0), y = get_global_id(1);
  float centre = image[y * n + x];
  float4 d = differences(image, centre, x, y, n) / centre;
  float laplacian = d.x + d.y + d.z + d.w, mean = 1 + laplacian / 4;
  float variation = (dot(d, d) / 2 - laplacian * laplacian / 16) / (mean * mean);
  diffusivity[y * n + x] = clamp(1 / (1 + (variation - speckle) / (speckle * (1 + speckle))), 0.0f, 1.0f);
}

kernel void diffuse(global const float *image, global const float *diffusivity, global float *smoothed,
                    float dt, int n) {
  int x = get_global_id(0), y = get_global_id(1);
  float centre = image[y * n + x], here = diffusivity[y * n + x];
  float south = diffusivity[min(y + 1, n - 1) * n + x], east = diffusivity[y * n + min(x + 1, n - 1)];
  float inflow = dot((float4)(here, south, here, east), differences(image, centre, x, y, n));
  smoothed[y * n + x] = centre + dt / 4 * inflow;
}
