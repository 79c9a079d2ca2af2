"""Loopy min-sum belief propagation, which is max-product in the log domain, on a grid of overlapping 2×2 cells.

The state of a cell is the labels of its four pixels, and so determines its gradient. Adjacent cells must agree on the
two pixels that they share, which replaces Levin's integrability constraint.
"""

import itertools

import numpy as np

from inpaintkit.gradstat import Field
from inpaintkit.runtime.jit import kernel

DIRECTION_COUNT = 4  # Right, down, left and up, in this order.
MESSAGE_DAMPING = np.float32(0.5)  # The weight of the previous sweep's message in the new one.


def minimize_energy(field: Field, sweep_count: int) -> np.ndarray:
    """Return H×W labels that approximately minimize the energy of `field`, after `sweep_count` iterations.

    The minimum is exact if the cells that touch the hole form a chain.
    """
    cell_states = _enumerate_cell_states(len(field.layers))
    compatible_states = _find_compatible_states(cell_states)
    unary_costs, pairwise_costs = field.compute_factor_tables(cell_states, compatible_states)
    messages = np.zeros((DIRECTION_COUNT, *unary_costs.shape), np.float32)
    for sweep in range(sweep_count):
        damping = MESSAGE_DAMPING if sweep > 0 else np.float32(0)
        for direction in range(DIRECTION_COUNT):
            _send_messages(unary_costs, pairwise_costs, compatible_states, messages, direction, damping)
    beliefs = unary_costs + messages.sum(axis=0)
    return cell_states[beliefs.argmin(axis=2), 0, 0]  # Each pixel is the top-left pixel of one cell.


def _enumerate_cell_states(label_count: int) -> np.ndarray:
    """Return all S = `label_count`⁴ labelings of a cell, as an S×2×2 array."""
    return np.array(list(itertools.product(range(label_count), repeat=4)), np.uint8).reshape(-1, 2, 2)


def _find_compatible_states(cell_states: np.ndarray) -> np.ndarray:
    """Return 2×S×J indices: for each state, the J states of the right (0) and lower (1) cell that agree with it."""
    matches_right = (cell_states[:, None, :, 1] == cell_states[None, :, :, 0]).all(axis=2)
    matches_below = (cell_states[:, None, 1] == cell_states[None, :, 0]).all(axis=2)
    indices = [np.nonzero(matches)[1].reshape(len(cell_states), -1) for matches in (matches_right, matches_below)]
    return np.array(indices, np.uint64)


@kernel
def _send_messages(
    unary_costs: np.ndarray,
    pairwise_costs: np.ndarray,
    compatible_states: np.ndarray,
    messages: np.ndarray,
    direction: int,
    damping: np.float32,
) -> None:
    """Update all messages that travel in `direction`, in sequence, so that each uses the one just received.

    `unary_costs` is H×W×S. `pairwise_costs` is 2×H×W×S×J, for the 2×S×J `compatible_states`. `messages` is 4×H×W×S,
    indexed by the direction of travel and the receiving cell. `damping` is the weight of the previous message.
    """
    is_vertical = direction % 2
    is_reversed = direction >= 2
    row_count = unary_costs.shape[0] - is_vertical
    column_count = unary_costs.shape[1] - 1 + is_vertical
    state_count = unary_costs.shape[2]
    belief = np.empty(state_count, np.float32)
    message = np.empty(state_count, np.float32)
    for row in range(row_count):
        for column in range(column_count):
            y, x = (row_count - 1 - row, column_count - 1 - column) if is_reversed else (row, column)
            neighbor_y = y + is_vertical
            neighbor_x = x + 1 - is_vertical
            sender_y, sender_x = (neighbor_y, neighbor_x) if is_reversed else (y, x)
            receiver_y, receiver_x = (y, x) if is_reversed else (neighbor_y, neighbor_x)

            for state in range(state_count):
                belief[state] = unary_costs[sender_y, sender_x, state]
                message[state] = np.inf
                for rotation in (0, 1, 3):  # The opposite direction, 2, holds the message from the receiver.
                    belief[state] += messages[(direction + rotation) & 3, sender_y, sender_x, state]

            for state in range(state_count):
                for j in range(compatible_states.shape[2]):
                    cell_state = np.uint64(state)
                    neighbor_state = compatible_states[is_vertical, state, j]
                    sender_state = neighbor_state if is_reversed else cell_state
                    receiver_state = cell_state if is_reversed else neighbor_state
                    cost = belief[sender_state] + pairwise_costs[is_vertical, y, x, state, j]
                    message[receiver_state] = min(message[receiver_state], cost)

            min_cost = message[0]
            for state in range(state_count):
                min_cost = min(min_cost, message[state])
            for state in range(state_count):
                normalized = message[state] - min_cost
                previous = messages[direction, receiver_y, receiver_x, state]
                messages[direction, receiver_y, receiver_x, state] = normalized + damping * (previous - normalized)
