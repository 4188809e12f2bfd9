"""Looks for the change of a dictionary, within a radius, that does a code the most harm."""

import numpy as np

from genbound.sparse import encode


def solve(sample, dictionary, l1, l2, positive=False):
    code = encode(sample[None], dictionary, l1, l2, positive=positive).codes.toarray()[0]
    return code, sample - code @ dictionary


def climb(sample, dictionary, l1, l2, radius, along=None, atom=None, steps=4, positive=False):
    """The codes met on the way up ⟨along, code⟩, or up |⟨atom, residual⟩|.

    Each step takes the gradient through the optimality conditions, and moves to the point of the
    spectral ball that is farthest along it.
    """
    changed, codes = dictionary, []
    code, residual = solve(sample, changed, l1, l2, positive)
    for _ in range(steps):
        gradient, pull = np.zeros_like(dictionary), np.zeros_like(sample)
        if atom is not None:
            sign = 1 if positive else np.copysign(1, changed[atom] @ residual)
            gradient[atom], pull = sign * residual, sign * changed[atom]
        used = changed[code != 0]
        target = (0 if along is None else along[code != 0]) - used @ pull
        adjoint = np.linalg.solve(used @ used.T + l2 * np.eye(len(used)), target)
        gradient[code != 0] += np.outer(adjoint, residual)
        gradient[code != 0] -= np.outer(code[code != 0], adjoint @ used + pull)
        left, values, right = np.linalg.svd(gradient, full_matrices=False)
        changed = dictionary + radius * (left * (values > 1e-12)) @ right
        code, residual = solve(sample, changed, l1, l2, positive)
        codes.append(code)
    return np.array(codes)


def attack(sample, dictionary, l1, l2, radius, allowed, positive=False):
    """Codes from attempts to bring in an outside atom, to push one out, and to move far."""
    code, residual = solve(sample, dictionary, l1, l2, positive)
    pulls = dictionary @ residual
    nearest = np.argsort(np.where(allowed, np.inf, -pulls if positive else -np.abs(pulls)))
    aims = [{"atom": atom} for atom in nearest[: min(3, np.count_nonzero(allowed == 0))]]
    if code.any():
        weakest = np.abs(code) == np.abs(code[code != 0]).min()
        loosest = np.zeros_like(code)
        loosest[code != 0] = np.linalg.svd(dictionary[code != 0])[0][:, -1]
        aims += [{"along": along} for along in (-np.sign(code) * weakest, loosest, -loosest)]
    return np.vstack(
        [climb(sample, dictionary, l1, l2, radius, positive=positive, **aim) for aim in aims]
    )
