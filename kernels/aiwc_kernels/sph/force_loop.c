// The pressure force on one cell's particles from those around it, as a plain C loop that asks to be offloaded.
// Build with -DHOIST=0 to convert the neighbours again for each of the cell's particles.
#include <math.h>

#ifndef HOIST
#define HOIST 1
#endif

typedef struct {
  long id;
  float x[3], v[3], a[3];
  float mass, h, u, density, pressure;
  float metals[9], potential;
} particle;

// The slope of the cubic spline, which reaches 1.825742 h.
static float slope(float r, float h) {
  float inverse = 1 / (1.825742f * h), q = fminf(r * inverse, 1);
  float shape = q < 0.5f ? q * (9 * q - 6) : -3 * (1 - q) * (1 - q);
  return 5.0929582f * inverse * inverse * inverse * inverse * shape;
}

static float push(const particle *p, float r) { return p->pressure / (p->density * p->density) * slope(r, p->h); }

static void interact(particle *own, const particle *other) {
  float dx[3], r2 = 0;
  for (int k = 0; k < 3; k++) {
    dx[k] = own->x[k] - other->x[k];
    r2 += dx[k] * dx[k];
  }
  if (r2 == 0) return;
  float r = sqrtf(r2), strength = other->mass * (push(own, r) + push(other, r)) / r;
  for (int k = 0; k < 3; k++) own->a[k] -= strength * dx[k];
}

void force(particle *cell, int cell_count, const particle *active, int active_count) {
  [[clang::soa_conversion_compute_offload]] [[clang::soa_conversion_handler(host)]]
  for (int i = 0; i < cell_count; i++) {
    [[clang::soa_conversion_hoist(HOIST)]]
    for (int j = 0; j < active_count; j++) interact(&cell[i], &active[j]);
  }
}
