"""Tasks in which a small, easy reward hides a large one, or nothing pays for a long time.

Each is a model, so that a policy can be scored exactly, and can be stepped as an environment or a
simulator too. The default learner's constants were chosen with ``TUNED`` in view, and not
``HELD_OUT``.
"""

import bisect

import gymnasium
import numpy as np

import tabrl

END = "end"


def episodic(start, actions, outcomes, **options):
    """Return a model with the same actions in every state but ``END``."""
    return tabrl.MDP.from_function(
        start,
        lambda state: [] if state == END else actions,
        outcomes,
        **options,
    )


def river_swim(n=6, near=0.005, far=1.0, upstream=0.35, downstream=0.05, discount=0.99):
    """Drifting pays a little at the near bank. Swimming pays at the far one."""

    def outcomes(place, action):
        behind = max(place - 1, 0)
        if action == "drift":
            yield 1, behind, near * (place == 0)
            return
        reward = far * (place == n - 1)
        yield upstream, min(place + 1, n - 1), reward
        yield downstream, behind, reward
        yield 1 - upstream - downstream, place, reward

    return episodic(0, ["drift", "swim"], outcomes, discount=discount)


def six_arms():
    """From a hub, each action may open a room, where it always pays. The best rarely opens."""
    chances = 1, 0.15, 0.1, 0.05, 0.03, 0.01
    prizes = 50, 133, 300, 800, 1660, 6000

    def outcomes(room, arm):
        if room == "hub":
            yield chances[arm], arm, 0
            yield 1 - chances[arm], "hub", 0
        elif room == arm:
            yield 1, room, prizes[arm]
        else:
            yield 1, "hub", 0

    return episodic("hub", range(6), outcomes, discount=0.95)


def lock(n=20, slip=0.1):
    """One action in each state goes on. Every other pays a little and returns to the start."""
    key = np.random.default_rng(0).integers(4, size=n)

    def outcomes(state, action):
        if action != key[state]:
            yield 1, 0, 0.001
            return
        is_last = state == n - 1
        reward = (1 - slip) * is_last
        yield slip, 0, reward
        yield 1 - slip, END if is_last else state + 1, reward

    return episodic(0, range(4), outcomes, discount=0.99)


def deep_sea(n=30):
    """Sink one row a step. Going right costs a little, and only doing so every time pays."""
    right = np.random.default_rng(0).integers(2, size=(n, n))

    def outcomes(state, action):
        row, column = state
        if action == right[row, column]:
            below, reward = (row + 1, column + 1), (column == n - 1) - 0.01 / n
        else:
            below, reward = (row + 1, max(column - 1, 0)), 0
        yield 1, END if row == n - 1 else below, reward

    return episodic((0, 0), range(2), outcomes, discount=0.99)


def careers(n=12):
    """A wrong move retires for good on a small pension, and no episode ever ends."""
    key = np.random.default_rng(1).integers(3, size=n)

    def outcomes(state, action):
        rank, retired = state
        if retired or rank == n:
            yield 1, state, 0.01 if retired else 1
        elif action == key[rank]:
            yield 0.9, (rank + 1, False), 0
            yield 0.1, (rank, True), 0
        else:
            yield 1, (rank, True), 0

    return episodic((0, False), range(3), outcomes, discount=0.99)


def apprentice(levels=15):
    """Work pays a flat wage and lets skill fade. Study costs, and only a master earns more."""

    def outcomes(skill, action):
        if action == "work":
            wage = 20 if skill == levels else 1
            yield 0.2, max(skill - 1, 0), wage
            yield 0.8, skill, wage
        elif action == "study":
            yield 0.3, min(skill + 1, levels), -0.5
            yield 0.7, skill, -0.5
        else:
            yield 1, 0, 1.5

    return episodic(0, ["work", "study", "odd job"], outcomes, discount=0.99)


def drilling(depth=40):
    """At discount 1: sell the site, or pay for each metre. The bit may break, and oil lies deep."""

    def outcomes(metres, action):
        if action == "sell":
            yield 1, END, 500 if metres == depth else 10 - metres / 4
            return
        breaks, price = {"gently": (0.02, 1), "hard": (0.15, 0.5)}[action]
        yield breaks, END, -price
        yield 1 - breaks, min(metres + 1, depth), -price

    return episodic(0, ["sell", "gently", "hard"], outcomes, discount=1)


def back_roads(junctions=25):
    """In costs, at discount 1: a toll road, or a cheaper way on which a wrong turn costs dearly."""
    turns = np.random.default_rng(3).integers(4, size=junctions)

    def outcomes(junction, action):
        if action == "toll":
            yield 1, END, 80 + 2 * junction
        elif action == turns[junction]:
            yield 0.9, END if junction == junctions - 1 else junction + 1, 1
            yield 0.1, max(junction - 1, 0), 5
        else:
            yield 1, junction // 2, 30

    return episodic(0, ["toll", *range(4)], outcomes, discount=1, in_costs=True)


def swing(reach=12):
    """Sitting still pays a little. Pushes in time with the swing ring a bell at its top."""

    def outcomes(state, push):
        place, speed = state
        for chance, force in (0.85, push), (0.15, -int(np.sign(speed))):
            pull = -int(np.sign(place)) * (1 + (abs(place) > 4))
            new_speed = int(np.clip(speed + force + pull, -7, 7))
            new_place = max(place + new_speed, -reach)
            if new_place >= reach:
                yield chance, END, 30
            else:
                yield chance, (new_place, new_speed), 0.05 * (state == (0, 0) and push == 0)

    return episodic((0, 0), [-1, 0, 1], outcomes, discount=0.98)


def workshop(needed=6):
    """In costs: rent falls a little if scraps are sold, and for long once a mill is built."""

    def outcomes(state, action):
        if state == "mill":
            yield 0.995, "mill", 2
            yield 0.005, (0, 0), 2
            return
        wood, stone = state
        if action == "sell":
            yield 1, (0, 0), 9.5 if wood + stone else 10
        elif action == "build":
            yield 1, "mill" if state == (needed, needed) else (0, 0), 15
        else:
            more = wood, min(stone + 1, needed)
            if action == "chop":
                more = min(wood + 1, needed), stone
            yield 0.5, more, 10
            yield 0.45, state, 10
            yield 0.05, (0, 0), 10

    return episodic(
        (0, 0),
        ["sell", "chop", "quarry", "build"],
        outcomes,
        discount=0.99,
        in_costs=True,
    )


TUNED = {
    "River of 6": river_swim,
    "River of 20": lambda: river_swim(20),
    "River with a hard current": lambda: river_swim(6, 5, 3000, 0.3, 0.1, 0.95),
    "Six arms": six_arms,
    "Lock": lock,
    "Deep sea": deep_sea,
    "Careers": careers,
}
HELD_OUT = {
    "Apprentice": apprentice,
    "Drilling": drilling,
    "Back roads": back_roads,
    "Swing": swing,
    "Workshop": workshop,
}


def outcome_tables(mdp):
    """Return cumulative probabilities, next states, rewards and endings, by state and action."""
    counts = np.diff(mdp.first_outcome)
    pair = np.repeat(np.arange(len(mdp.pairs)), counts)
    place = (
        mdp.pairs.state[pair],
        mdp.pairs.action[pair],
        np.arange(len(pair)) - mdp.first_outcome[pair],
    )
    reward = mdp.reward[pair] if mdp.outcome_reward is None else mdp.outcome_reward
    ends = ~mdp.pairs.live[mdp.next_state] if mdp.ends is None else mdp.ends
    tables = []
    for column in mdp.probability, mdp.next_state.astype(np.int64), reward, ends:
        tables.append(np.zeros((len(mdp.states), len(mdp.actions), counts.max()), column.dtype))
        tables[-1][place] = column
    cumulative = tables[0].cumsum(axis=-1)
    return np.where(cumulative > 1 - 1e-12, 1.0, cumulative), *tables[1:]


class Stepped(gymnasium.Env):
    """A model with one start as an environment, which shows positions and pays negated costs."""

    def __init__(self, mdp):
        self.tables = [table.tolist() for table in outcome_tables(mdp)]
        self.start = int(mdp.start.argmax())
        self.observation_space = gymnasium.spaces.Discrete(len(mdp.states))
        self.action_space = gymnasium.spaces.Discrete(len(mdp.actions))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.start
        return self.state, {}

    def step(self, action):
        cumulative, next_state, reward, ends = (table[self.state][action] for table in self.tables)
        drawn = bisect.bisect(cumulative, self.np_random.random())
        self.state = next_state[drawn]
        return self.state, reward[drawn], ends[drawn], False, {}


def as_environment(mdp):
    return gymnasium.wrappers.TimeLimit(Stepped(mdp), 200)


def as_simulator(mdp):
    cumulative, next_state, reward, ends = outcome_tables(mdp)
    reward = mdp.sign * reward
    start = int(mdp.start.argmax())

    def reset(rng):
        return (start,)

    def step(state, action, rng):
        point = rng.random()
        drawn = 0
        while cumulative[state[0], action, drawn] <= point:
            drawn += 1
        place = state[0], action, drawn
        return (next_state[place],), reward[place], ends[place]

    return tabrl.Simulator(reset, step, len(mdp.actions), in_costs=mdp.in_costs)


def losses(mdp, source, runs, seed=0, method=None):
    """Return the share of the optimum that each run loses, learning from a form of the model."""
    result = tabrl.learn(source, method, discount=mdp.discount, runs=runs, seed=seed)
    if source is mdp:
        return result.loss / abs(result.optimum)
    best = tabrl.solve(mdp).start_value
    positions = np.ravel(list(result.states))
    values = []
    for weights in result.pairs.spread(result.policy_weights, 0):
        policy = tabrl.Policy.uniform(mdp).probabilities
        knows = weights.any(axis=1) & mdp.pairs.live[positions]
        policy[positions[knows]] = weights[knows]
        values.append(tabrl.evaluate(mdp, policy).start_value)
    return np.abs(best - np.array(values)) / abs(best)
