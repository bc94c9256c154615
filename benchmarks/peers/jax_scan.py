"""A jitted JAX scan of a dense state-space net with one tanh layer, in double precision."""

import json
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)
given = np.load(json.loads(sys.argv[1])["arrays"])
hidden, linear, bent, u = (jnp.asarray(given[name]) for name in ("hidden", "linear", "bent", "u"))


@jax.jit
def run(inputs):
    def step(x, row):
        read = jnp.concatenate([x, row, jnp.ones(1)])
        written = linear @ read + bent @ jnp.tanh(hidden @ read)
        return written[:-1], written[-1]

    return jax.lax.scan(step, jnp.zeros(len(linear) - 1), inputs)[1]


times = []
for _ in range(8):
    began = time.perf_counter()
    y = run(u).block_until_ready()
    times.append(time.perf_counter() - began)
print(json.dumps({"seconds": min(times), "last": float(y[-1])}))
