// Sparks that fly, burn and cool. Of the record's 16 floats, 12 are read and 8 are written.
typedef struct {
  float x, y, z, mass;
  float vx, vy, vz, burn_rate;
  float age, distance, temperature, radiated;
  float red, green, blue, alpha;
} particle;

kernel void update(global particle *particles, float dt, int count) {
  int i = get_global_id(0);
  if (i >= count) return;
  global particle *p = particles + i;
  float3 step = (float3)(p->vx, p->vy, p->vz) * dt;
  float mass = p->mass, temperature = p->temperature, cooling = temperature * dt;
  p->x += step.x;
  p->y += step.y;
  p->z += step.z;
  p->mass = mass * (1 - p->burn_rate * dt);
  p->age += dt;
  p->distance += length(step);
  p->temperature = temperature - cooling;
  p->radiated += mass * cooling;
}
