// Graphical models: the forward algorithm of a hidden Markov model.
// A work-group finds the log-likelihood of one sequence, with a work-item to a state.
#define STATES 64

kernel void forward(global const float *transitions,   // [from][to]
                    global const float *emissions,     // [symbol][state]
                    global const uchar *sequences, global float *log_likelihoods, int steps) {
  local float alpha[STATES];
  int state = get_local_id(0), sequence = get_group_id(0);
  float predicted = 1.0f / STATES, log_likelihood = 0;

  for (int t = 0; t < steps; t++) {
    alpha[state] = predicted * emissions[sequences[sequence * steps + t] * STATES + state];
    barrier(CLK_LOCAL_MEM_FENCE);
    float total = 0, inflow = 0;
    for (int from = 0; from < STATES; from++) {
      float belief = alpha[from];
      total += belief;
      inflow += belief * transitions[from * STATES + state];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    // Rescaling at every step keeps the probabilities from underflowing.
    predicted = inflow / total;
    log_likelihood += log(total);
  }
  if (state == 0) log_likelihoods[sequence] = log_likelihood;
}
