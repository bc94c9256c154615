/* A plain port of jax-sysid's Silverbox model: 3 states, and 8 tanh units in each of the state and output maps.
 * The suite writes plant.h and weights.h. */
#include <tgmath.h>

#include "plant.h"
#include "weights.h"

void plant_init(plant_state *s, const plant_real *u)
{
    (void)u;
    for (int i = 0; i < 3; i++) s->x[i] = 0;
}

void plant_step(plant_state *s, const plant_real *input, plant_real *y)
{
    const plant_real u = (input[0] - scaling[0]) * scaling[1];
    plant_real hidden[8], next[3], output = D[0] * u + output_bias[0];
    for (int i = 0; i < 8; i++) {
        plant_real to_state = input_to_hidden[i] * u + hidden_bias[i], to_output = readout_bias[i];
        for (int j = 0; j < 3; j++) {
            to_state += state_to_hidden[i][j] * s->x[j];
            to_output += state_to_readout[i][j] * s->x[j];
        }
        hidden[i] = tanh(to_state);
        output += readout_to_output[i] * tanh(to_output);
    }
    for (int i = 0; i < 3; i++) {
        output += C[i] * s->x[i];
        next[i] = B[i] * u + state_bias[i];
        for (int j = 0; j < 3; j++) next[i] += A[i][j] * s->x[j];
        for (int j = 0; j < 8; j++) next[i] += hidden_to_state[i][j] * hidden[j];
    }
    for (int i = 0; i < 3; i++) s->x[i] = next[i];
    y[0] = output * scaling[2] + scaling[3];
}
