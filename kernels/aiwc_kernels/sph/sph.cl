// Smoothed particle hydrodynamics in a periodic box: the "Minimal" scheme of SWIFT, after Price (2012).
// Build with -DUSE_DOUBLE for double precision.
#ifdef USE_DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double real;
typedef double3 real3;
#else
typedef float real;
typedef float3 real3;
#endif

#define GAMMA ((real)(5.0 / 3.0))               // adiabatic index
#define ETA ((real)1.2348)                      // h in units of the particle spacing: 48 neighbours
#define SUPPORT ((real)1.825742)                // the spline reaches SUPPORT * h
#define SPLINE_NORM ((real)5.092958178940651)   // 16 / pi
#define ALPHA ((real)0.8)                       // artificial viscosity
#define BETA ((real)3.0)
#define H_TOLERANCE ((real)1e-4)

typedef struct {
  ulong id;
  real x[3], v[3], a[3];
  real mass, h, u, u_dot, density;
  real rho_dh, wcount, wcount_dh, div_v, rot_v[3];   // Density's other sums
  real f, pressure, sound_speed, balsara;            // from Ghost
  real v_sig, h_dot;                                 // from Force
  real v_full[3], u_full;                            // as last kicked; v and u are predicted between kicks

  // What the rest of a simulation code keeps in the record. No kernel here uses it.
  real a_gravity[3], potential;
  real magnetic_field[3], div_b;
  real metals[9], smoothed_metals[9], metallicity;
  real radiated_energy, max_temperature, star_formation_rate;
  int time_bin, neighbour_time_bin, wakeup;
  ulong halo;
} particle;

real3 position(global const particle *p) { return (real3)(p->x[0], p->x[1], p->x[2]); }
real3 velocity(global const particle *p) { return (real3)(p->v[0], p->v[1], p->v[2]); }

real cube(real x) { return x * x * x; }

// The cubic spline W(r, h), for r inside its support.
real spline(real r, real h) {
  real inverse = 1 / (SUPPORT * h), q = r * inverse;
  real w = q < 0.5f ? 0.5f - 3 * q * q * (1 - q) : cube(1 - q);
  return SPLINE_NORM * cube(inverse) * w;
}

// dW/dr, which is 0 outside the support.
real spline_dr(real r, real h) {
  real inverse = 1 / (SUPPORT * h), q = fmin(r * inverse, 1);
  real w_dq = q < 0.5f ? q * (9 * q - 6) : -3 * (1 - q) * (1 - q);
  return SPLINE_NORM * cube(inverse) * inverse * w_dq;
}

real3 nearest_image(real3 dx, real3 box) { return dx - box * rint(dx * (1 / box)); }

int3 home_cell(real3 x, real3 box, int3 cells) {
  return min(convert_int3(x / box * (real3)(cells.x, cells.y, cells.z)), cells - 1);
}

// 27, or fewer in a box so small that the neighbours on both sides are one cell.
// The casts are for Oclgrind, which gets min(vector, scalar) wrong.
int neighbour_count(int3 cells) {
  int3 span = min(cells, (int3)3);
  return span.x * span.y * span.z;
}

int neighbour_cell(int3 home, int n, int3 cells) {
  int3 span = min(cells, (int3)3);
  int3 offset = (int3)(n % span.x, n / span.x % span.y, n / (span.x * span.y)) - 1;
  int3 cell = (home + offset + cells) % cells;
  return (cell.z * cells.y + cell.y) * cells.x + cell.x;
}

// The particles of cell c are members[cell_start[c]] up to, but not including, members[cell_start[c + 1]].
kernel void density(global particle *particles, global const int *cell_start, global const int *members,
                    int3 cells, real3 box, int count) {
  int i = get_global_id(0);
  if (i >= count) return;
  global particle *pi = particles + i;
  real3 x = position(pi), v = velocity(pi);
  real h = pi->h, reach = SUPPORT * h;

  real rho = 0, rho_dh = 0, wcount = 0, wcount_dh = 0, div_v = 0;
  real3 rot_v = 0;
  int3 home = home_cell(x, box, cells);
  for (int n = 0; n < neighbour_count(cells); n++) {
    int cell = neighbour_cell(home, n, cells), end = cell_start[cell + 1];
    for (int k = cell_start[cell]; k < end; k++) {
      global const particle *pj = particles + members[k];
      real3 dx = nearest_image(x - position(pj), box);
      real r2 = dot(dx, dx);
      if (r2 >= reach * reach) continue;

      real r = sqrt(r2), mass = pj->mass;
      real w = spline(r, h), w_dr = spline_dr(r, h), w_dh = -(3 * w + r * w_dr) / h;
      rho += mass * w;
      rho_dh += mass * w_dh;
      wcount += w;
      wcount_dh += w_dh;

      real3 dv = v - velocity(pj);
      real3 gradient = r > 0 ? dx * (w_dr / r) : (real3)0;
      div_v -= mass * dot(dv, gradient);
      rot_v += mass * cross(dv, gradient);
    }
  }

  pi->density = rho;
  pi->rho_dh = rho_dh;
  pi->wcount = wcount;
  pi->wcount_dh = wcount_dh;
  pi->div_v = div_v / rho;
  pi->rot_v[0] = rot_v.x / rho;
  pi->rot_v[1] = rot_v.y / rho;
  pi->rot_v[2] = rot_v.z / rho;
}

// One Newton step towards wcount * h^3 = ETA^3, and what Force needs. Sets *unsettled if any h moved.
kernel void ghost(global particle *particles, global int *unsettled, real h_max, int count) {
  int i = get_global_id(0);
  if (i >= count) return;
  global particle *p = particles + i;
  real h = p->h, wcount = p->wcount, u = p->u;

  // The slope is 0 for a particle that reaches no other, whose h then doubles.
  real slope = 3 * wcount + h * p->wcount_dh;
  bool alone = slope < H_TOLERANCE * wcount;
  real step = alone ? h : h * (cube(ETA / h) - wcount) / slope;
  real h_new = fmin(clamp(h + step, h / 2, 2 * h), h_max);
  if (fabs(h_new - h) > H_TOLERANCE * h) atomic_or(unsettled, 1);
  p->h = h_new;
  p->f = alone ? 0 : h * p->rho_dh / slope;

  real sound_speed = sqrt(GAMMA * (GAMMA - 1) * u);
  p->pressure = (GAMMA - 1) * p->density * u;
  p->sound_speed = sound_speed;

  real compression = fabs(p->div_v), shear = length((real3)(p->rot_v[0], p->rot_v[1], p->rot_v[2]));
  p->balsara = compression / (compression + shear + (real)1e-4 * sound_speed / h);
}

kernel void force(global particle *particles, global const int *cell_start, global const int *members,
                  int3 cells, real3 box, int count) {
  int i = get_global_id(0);
  if (i >= count) return;
  global particle *pi = particles + i;
  real3 x = position(pi), v = velocity(pi);
  real hi = pi->h, mi = pi->mass, rhoi = pi->density, fi = pi->f, ci = pi->sound_speed, balsara = pi->balsara;
  real pressure_i = pi->pressure / (rhoi * rhoi);

  real3 a = 0;
  real u_dot = 0, h_dot = 0, v_sig_max = 0;
  int3 home = home_cell(x, box, cells);
  for (int n = 0; n < neighbour_count(cells); n++) {
    int cell = neighbour_cell(home, n, cells), end = cell_start[cell + 1];
    for (int k = cell_start[cell]; k < end; k++) {
      global const particle *pj = particles + members[k];
      real3 dx = nearest_image(x - position(pj), box);
      real r2 = dot(dx, dx), hj = pj->h, reach = SUPPORT * fmax(hi, hj);
      if (r2 >= reach * reach) continue;

      real r = sqrt(r2), r_inverse = r > 0 ? 1 / r : 0;
      real mj = pj->mass, rhoj = pj->density;
      real pressure_j = pj->pressure / (rhoj * rhoj);

      // Each particle's gradient, with the grad-h correction.
      real wi_dr = spline_dr(r, hi);
      real gradient_i = (1 - fi / mj) * wi_dr, gradient_j = (1 - pj->f / mi) * spline_dr(r, hj);

      // Viscosity acts between particles that approach each other.
      real dv_dr = dot(v - velocity(pj), dx) * r_inverse, mu = fmin(dv_dr, 0);
      real v_sig = ci + pj->sound_speed - BETA * mu;
      real viscosity = -ALPHA * (balsara + pj->balsara) / 2 * v_sig * mu / (rhoi + rhoj);
      real viscous = viscosity * (gradient_i + gradient_j) / 2;

      a -= mj * (pressure_i * gradient_i + pressure_j * gradient_j + viscous) * r_inverse * dx;
      u_dot += mj * (pressure_i * gradient_i + viscous / 2) * dv_dr;
      h_dot -= mj / rhoj * wi_dr * dv_dr;
      v_sig_max = fmax(v_sig_max, v_sig);
    }
  }

  pi->a[0] = a.x;
  pi->a[1] = a.y;
  pi->a[2] = a.z;
  pi->u_dot = u_dot;
  pi->h_dot = h_dot * hi / 3;
  pi->v_sig = v_sig_max;
}

// Half a step's change of velocity and energy. Cooling is limited, so that the energy stays positive.
kernel void kick(global particle *particles, real half_dt, int count) {
  int i = get_global_id(0);
  if (i >= count) return;
  global particle *p = particles + i;
  p->v_full[0] += p->a[0] * half_dt;
  p->v_full[1] += p->a[1] * half_dt;
  p->v_full[2] += p->a[2] * half_dt;
  real u = p->u_full;
  p->u_full = fmax(u + p->u_dot * half_dt, u / 2);
}

// Moves the particle, and predicts its other quantities at the end of the step.
kernel void drift(global particle *particles, real3 box, real dt, int count) {
  int i = get_global_id(0);
  if (i >= count) return;
  global particle *p = particles + i;
  real3 x = position(p) + (real3)(p->v_full[0], p->v_full[1], p->v_full[2]) * dt;
  x -= box * floor(x / box);
  p->x[0] = x.x;
  p->x[1] = x.y;
  p->x[2] = x.z;
  p->v[0] += p->a[0] * dt;
  p->v[1] += p->a[1] * dt;
  p->v[2] += p->a[2] * dt;

  real h = p->h, growth = exp(p->h_dot / h * dt);
  real rho = p->density / cube(growth), u = fmax(p->u + p->u_dot * dt, p->u / 2);
  p->h = h * growth;
  p->density = rho;
  p->u = u;
  p->pressure = (GAMMA - 1) * rho * u;
  p->sound_speed = sqrt(GAMMA * (GAMMA - 1) * u);
}
