// Unstructured grids: a finite-volume step of the 2D Euler equations on triangles, with Rusanov's flux.
// A state is (density, momentum x, momentum y, energy).
#define GAMMA 1.4f

float pressure(float4 state) { return (GAMMA - 1) * (state.w - dot(state.yz, state.yz) / (2 * state.x)); }

float4 flux(float4 state, float2 normal) {
  float speed = dot(state.yz, normal) / state.x;
  return state * speed + pressure(state) * (float4)(0, normal, speed);
}

float fastest_wave(float4 state, float2 normal) {
  return fabs(dot(state.yz, normal)) / state.x + sqrt(GAMMA * pressure(state) / state.x);
}

// Side s of triangle i is entry s * triangles + i. Its outward normal is as long as the side.
kernel void euler_step(global const float4 *states, global const int *neighbours, global const float2 *normals,
                       global const float *areas, global float4 *next_states, float dt, int triangles) {
  int i = get_global_id(0);
  if (i >= triangles) return;
  float4 inside = states[i], outflow = 0;
  for (int side = 0; side < 3; side++) {
    int neighbour = neighbours[side * triangles + i];
    float2 normal = normals[side * triangles + i];
    float side_length = length(normal);
    normal /= side_length;

    // A wall mirrors the flow.
    float4 mirrored = inside - 2 * dot(inside.yz, normal) * (float4)(0, normal, 0);
    float4 outside = neighbour < 0 ? mirrored : states[neighbour];
    float wave = fmax(fastest_wave(inside, normal), fastest_wave(outside, normal));
    outflow += side_length / 2 * (flux(inside, normal) + flux(outside, normal) - wave * (outside - inside));
  }
  next_states[i] = inside - dt / areas[i] * outflow;
}
