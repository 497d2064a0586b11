// Finite state machines: runs an automaton along each DNA read, and counts the motifs that it finds.
kernel void scan(global const uchar *reads, global const ushort *next_state,   // [state][base]
                 global const uchar *accepting, global int *matches, int read_length, int count) {
  int i = get_global_id(0);
  if (i >= count) return;
  int state = 0, found = 0;
  for (int k = 0; k < read_length; k++) {
    state = next_state[4 * state + reads[i * read_length + k]];
    found += accepting[state];
  }
  matches[i] = found;
}
