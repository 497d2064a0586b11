// Graph traversal: breadth-first search, a level at a time, with a work-item to a vertex.

// Marks the unvisited neighbours of the frontier. Work-items that reach the same vertex all write 1.
kernel void expand(global const int *edge_start, global const int *edges, global const int *depths,
                   global uchar *reached, int depth, int vertices) {
  int vertex = get_global_id(0);
  if (vertex >= vertices || depths[vertex] != depth) return;
  for (int k = edge_start[vertex], end = edge_start[vertex + 1]; k < end; k++) {
    int neighbour = edges[k];
    if (depths[neighbour] < 0) reached[neighbour] = 1;
  }
}

// Makes the marked vertices the next frontier, and counts them.
kernel void advance(global int *depths, global uchar *reached, global int *frontier_size, int depth, int vertices) {
  int vertex = get_global_id(0);
  if (vertex >= vertices || !reached[vertex]) return;
  reached[vertex] = 0;
  depths[vertex] = depth + 1;
  atomic_inc(frontier_size);
}
