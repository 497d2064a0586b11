// Backtracking: counts the ways to finish a board whose first queens are placed.
// A board is three bit masks of the next row's attacked squares: by column, and along each diagonal.
#define MAX_ROWS 16

kernel void search(global const uint *boards, global uint *solutions, int n, int count) {
  int i = get_global_id(0);
  if (i >= count) return;
  uint full = (1u << n) - 1, found = 0;
  uint columns[MAX_ROWS], left[MAX_ROWS], right[MAX_ROWS], untried[MAX_ROWS];
  columns[0] = boards[i];
  left[0] = boards[count + i];
  right[0] = boards[2 * count + i];
  untried[0] = full & ~(columns[0] | left[0] | right[0]);

  for (int row = 0; row >= 0;) {
    if (!untried[row]) {
      found += columns[row] == full;
      row--;
      continue;
    }
    uint queen = untried[row] & -untried[row];
    untried[row] ^= queen;
    columns[row + 1] = columns[row] | queen;
    left[row + 1] = (left[row] | queen) << 1;
    right[row + 1] = (right[row] | queen) >> 1;
    row++;
    untried[row] = full & ~(columns[row] | left[row] | right[row]);
  }
  solutions[i] = found;
}
