"""Three classic control tasks over floats, with Gymnasium's constants, starts and time limits."""

import math

import numpy as np

from tabrl.model.simulator import Simulator

type Car = tuple[float, float]
type FourVariables = tuple[float, float, float, float]

LEFT_WALL = -1.2
RIGHT_EDGE = 0.6
GOAL = 0.5
TOP_SPEED = 0.07
ENGINE = 0.001
SLOPE = 0.0025

GRAVITY = 9.8

CART_MASS = 1.0
POLE_MASS = 0.1
HALF_POLE = 0.5
PUSH = 10.0
CART_SECONDS = 0.02
HALF_TRACK = 2.4
FALLEN = 12 * 2 * math.pi / 360

# Both of the acrobot's links have these.
LINK_MASS = 1.0
LINK_LENGTH = 1.0
LINK_CENTRE = 0.5
LINK_INERTIA = 1.0
ACROBOT_SECONDS = 0.2
TOP_SHOULDER_SPEED = 4 * math.pi
TOP_ELBOW_SPEED = 9 * math.pi


def mountain_car() -> Simulator:
    """Rock an underpowered car out of a valley (Moore, 1990; Sutton and Barto, example 10.1).

    Returns:
        A simulator over (position, velocity), whose actions 0, 1 and 2 push left, not at all, and
        right. Each step pays −1, and an episode is cut after 200.
    """
    bounds = (LEFT_WALL, RIGHT_EDGE), (-TOP_SPEED, TOP_SPEED)
    return Simulator(_park_car, _drive_car, 3, discount=1, bounds=bounds, max_episode_steps=200)


def _park_car(rng: np.random.Generator) -> Car:
    return rng.uniform(-0.6, -0.4), 0.0


def _drive_car(state: Car, action: int, rng: np.random.Generator) -> tuple[Car, float, bool]:
    position, velocity = state
    velocity += (action - 1) * ENGINE - SLOPE * math.cos(3 * position)
    velocity = min(max(velocity, -TOP_SPEED), TOP_SPEED)
    position = min(max(position + velocity, LEFT_WALL), RIGHT_EDGE)
    if position == LEFT_WALL and velocity < 0:
        velocity = 0.0
    return (position, velocity), -1.0, position >= GOAL and velocity >= 0


def cart_pole() -> Simulator:
    """Balance a pole on a cart (Barto, Sutton and Anderson, 1983), without friction.

    Returns:
        A simulator over (position, velocity, angle, angular velocity), whose actions 0 and 1 push
        left and right. Each step pays 1, the discount is 0.99, and an episode is cut after 500.
    """
    unbounded = -math.inf, math.inf
    bounds = (-2 * HALF_TRACK, 2 * HALF_TRACK), unbounded, (-2 * FALLEN, 2 * FALLEN), unbounded
    return Simulator(
        _raise_pole, _push_cart, 2, discount=0.99, bounds=bounds, max_episode_steps=500
    )


def _raise_pole(rng: np.random.Generator) -> FourVariables:
    x, velocity, angle, spin = rng.uniform(-0.05, 0.05, 4)
    return x, velocity, angle, spin


def _push_cart(
    state: FourVariables, action: int, rng: np.random.Generator
) -> tuple[FourVariables, float, bool]:
    x, velocity, angle, spin = state
    force = PUSH if action == 1 else -PUSH
    mass = CART_MASS + POLE_MASS
    cos = math.cos(angle)
    sin = math.sin(angle)
    pull = (force + POLE_MASS * HALF_POLE * spin**2 * sin) / mass
    inertia = HALF_POLE * (4 / 3 - POLE_MASS * cos**2 / mass)
    angular_acceleration = (GRAVITY * sin - cos * pull) / inertia
    acceleration = pull - POLE_MASS * HALF_POLE * angular_acceleration * cos / mass

    # One step of Euler's method.
    x += CART_SECONDS * velocity
    velocity += CART_SECONDS * acceleration
    angle += CART_SECONDS * spin
    spin += CART_SECONDS * angular_acceleration
    return (x, velocity, angle, spin), 1.0, abs(x) > HALF_TRACK or abs(angle) > FALLEN


def acrobot() -> Simulator:
    """Swing a two-link arm, driven at its elbow alone, a link above its shoulder (Sutton, 1996).

    Returns:
        A simulator over the two angles and their velocities, whose actions 0, 1 and 2 are torques
        of −1, 0 and 1. Each step but the last pays −1, and an episode is cut after 500.
    """
    limits = math.pi, math.pi, TOP_SHOULDER_SPEED, TOP_ELBOW_SPEED
    bounds = tuple((-limit, limit) for limit in limits)
    return Simulator(_hang_arm, _swing_arm, 3, discount=1, bounds=bounds, max_episode_steps=500)


def _hang_arm(rng: np.random.Generator) -> FourVariables:
    shoulder, elbow, shoulder_speed, elbow_speed = rng.uniform(-0.1, 0.1, 4)
    return shoulder, elbow, shoulder_speed, elbow_speed


def _swing_arm(
    state: FourVariables, action: int, rng: np.random.Generator
) -> tuple[FourVariables, float, bool]:
    # The helpers are nested, so that they compile with the step.

    def slope(at: FourVariables) -> FourVariables:
        """The equations of motion, in the symbols of Sutton and Barto's first edition."""
        theta1, theta2, speed1, speed2 = at
        coupling = LINK_MASS * LINK_LENGTH * LINK_CENTRE
        own = LINK_MASS * LINK_CENTRE**2 + LINK_INERTIA
        twist = coupling * math.sin(theta2)
        d1 = 2 * own + LINK_MASS * LINK_LENGTH**2 + 2 * coupling * math.cos(theta2)
        d2 = own + coupling * math.cos(theta2)
        phi2 = LINK_MASS * LINK_CENTRE * GRAVITY * math.sin(theta1 + theta2)
        weight = LINK_MASS * (LINK_CENTRE + LINK_LENGTH) * GRAVITY * math.sin(theta1)
        phi1 = weight + phi2 - twist * speed2 * (speed2 + 2 * speed1)
        torque = action - 1
        acceleration2 = (torque + d2 / d1 * phi1 - twist * speed1**2 - phi2) / (own - d2**2 / d1)
        return speed1, speed2, -(d2 * acceleration2 + phi1) / d1, acceleration2

    def moved(at: FourVariables, rate: FourVariables, time: float) -> FourVariables:
        a, b, c, d = at
        return a + time * rate[0], b + time * rate[1], c + time * rate[2], d + time * rate[3]

    # One step of the classic Runge-Kutta method.
    dt = ACROBOT_SECONDS
    k1 = slope(state)
    k2 = slope(moved(state, k1, dt / 2))
    k3 = slope(moved(state, k2, dt / 2))
    k4 = slope(moved(state, k3, dt))
    halfway = moved(moved(state, k1, dt / 6), k2, dt / 3)
    shoulder, elbow, shoulder_speed, elbow_speed = moved(moved(halfway, k3, dt / 3), k4, dt / 6)

    shoulder = (shoulder + math.pi) % math.tau - math.pi
    elbow = (elbow + math.pi) % math.tau - math.pi
    shoulder_speed = min(max(shoulder_speed, -TOP_SHOULDER_SPEED), TOP_SHOULDER_SPEED)
    elbow_speed = min(max(elbow_speed, -TOP_ELBOW_SPEED), TOP_ELBOW_SPEED)
    is_up = -math.cos(shoulder) - math.cos(shoulder + elbow) > 1
    return (shoulder, elbow, shoulder_speed, elbow_speed), 0.0 if is_up else -1.0, is_up
