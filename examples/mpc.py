"""Model predictive control of a mass on a stiffening spring, from nothing but a log of it.

Run: python examples/mpc.py        (needs the `control` extra)
"""

import casadi
import numpy as np

import tinysid
from tinysid.data.plants import random_steps

PERIOD, HORIZON, MOST_DRIVE = 0.25, 12, 2.0
TARGETS = [0.5, -0.3, 0.7, 0.0]


class Plant:
    """Stands in for the machine. Its equations are unknown to the controller."""

    def __init__(self, seed):
        self.position, self.speed, self.noise = 0.0, 0.0, np.random.default_rng(seed)

    def step(self, drive):
        """Read the sensor, then hold the drive for one period."""
        reading = self.position + 0.003 * self.noise.standard_normal()
        for _ in range(10):
            force = 1.5 * np.tanh(drive) - 0.6 * self.speed - self.position - self.position**3
            self.speed += force * PERIOD / 10
            self.position += self.speed * PERIOD / 10
        return reading


def identify():
    plant, drive = Plant(seed=0), random_steps(1500, np.random.default_rng(0), 12, -MOST_DRIVE, MOST_DRIVE)
    log = tinysid.Record(drive, [plant.step(level) for level in drive], sample_time=PERIOD)
    return tinysid.fit(log, family="recurrent", states=2, hidden=6, prune="none", effort="quick")


def controller(model):
    """A function from the model's state, the last drive and the target to the best drives over the horizon."""
    step, problem = tinysid.to_casadi(model), casadi.Opti()
    start, last, target = problem.parameter(step.size1_in("state")), problem.parameter(), problem.parameter()
    drives, state, cost = problem.variable(HORIZON), start, 0
    for k in range(HORIZON):
        state, position = step(state, drives[k])
        cost += (position - target) ** 2 + 0.02 * (drives[k] - (drives[k - 1] if k else last)) ** 2
    problem.minimize(cost)
    problem.subject_to(problem.bounded(-MOST_DRIVE, drives, MOST_DRIVE))
    problem.solver("ipopt", {"expand": True, "print_time": False}, {"print_level": 0, "sb": "yes"})
    return problem.to_function("plan", [start, last, target], [drives])


def close_loop(model, hold=40):
    plant, plan, targets = Plant(seed=1), controller(model), np.repeat(TARGETS, hold)
    state, drive, positions, drives = model.initial_state([0.0]), 0.0, [], []
    for target in targets:
        drive = float(plan(state.values, drive, target)[0])
        reading = plant.step(drive)
        _, state = model.simulate([drive], state=state, return_state=True)
        state = model.correct(state, reading)
        positions.append(reading)
        drives.append(drive)
    return targets, np.array(positions), np.array(drives)


if __name__ == "__main__":
    targets, positions, drives = close_loop(identify())
    print("time [s]  target  position  drive")
    for k in range(0, len(targets), 5):
        print(f"{k * PERIOD:8.2f}  {targets[k]:6.2f}  {positions[k]:8.3f}  {drives[k]:5.2f}")
