// N-body: the electrostatic potential that a molecule's atoms raise at each point of its surface.
// Ions in the solvent screen each charge, as in Debye-Hueckel theory.
kernel void potential(global const float4 *atoms,   // position, and charge in w
                      global const float4 *points, global float *potentials,
                      float screening, int atom_count, int point_count) {
  int i = get_global_id(0);
  if (i >= point_count) return;
  float3 point = points[i].xyz;
  float sum = 0;
  for (int j = 0; j < atom_count; j++) {
    float4 atom = atoms[j];
    float r = distance(point, atom.xyz);
    sum += atom.w * exp(-screening * r) / r;
  }
  potentials[i] = sum;
}
