"""Slow, plain float64 versions of what the package computes. They share no code with it."""

import numpy as np
from scipy import special

import compsearch_jax as cs


def uniform_items(count, dim, seed=0):
    return np.random.default_rng(seed).random((count, dim), np.float32)


def log_kernel(model, distance):
    """None for a model that has no kernel."""
    if isinstance(model, cs.GammaCKL | cs.CKL):
        return -getattr(model, "gamma", 2) * np.log(distance)
    if isinstance(model, cs.TSTE):
        return -(model.alpha + 1) / 2 * np.log1p(distance**2 / model.alpha)
    return -(distance**2) if isinstance(model, cs.STE) else None


def pair_log_prob(model, anchor, near, far):
    """Without lapses."""
    anchor, near, far = (np.asarray(x, float) for x in (anchor, near, far))
    to_near, to_far = (np.linalg.norm(x - anchor, axis=-1) for x in (near, far))
    lead, gap = to_far**2 - to_near**2, 2 * np.linalg.norm(near - far, axis=-1)
    if isinstance(model, cs.Probit):
        return special.log_ndtr(lead / gap / model.sigma)
    if isinstance(model, cs.Logistic):
        scale = {"constant": 1, "normalized": 1 / gap, "decaying": np.exp(-gap)}[model.scheme]
        return special.log_expit(model.k * scale * lead)
    return special.log_expit(log_kernel(model, to_near) - log_kernel(model, to_far))


def choice_probs(model, anchor, options):
    return np.exp(choice_log_probs(model, anchor, options))


def choice_log_probs(model, anchor, options):
    """For one anchor, with lapses."""
    weights = log_kernel(model, np.linalg.norm(options - anchor, axis=-1))
    if weights is None:
        rivals = [np.delete(options, i, 0) for i in range(len(options))]
        pairs = zip(options, rivals, strict=True)
        weights = [pair_log_prob(model, anchor, one, rest).sum() for one, rest in pairs]
    log_probs = special.log_softmax(weights)
    if not model.lapse:
        return log_probs
    return np.log((1 - model.lapse) * np.exp(log_probs) + model.lapse / len(options))


def nearest_unseen(points, probes, seen):
    """For each probe in turn, by brute force. `seen` is a mask."""
    seen, found = seen.copy(), []
    for probe in probes:
        distances = np.where(seen, np.inf, np.square(points - np.asarray(probe, float)).sum(1))
        found.append(-1 if seen.all() else distances.argmin())
        seen[found[-1]] = True
    return found


def ep_update(mean, cov, w, b, sigma):
    """The textbook form, on the covariance."""
    s = np.sqrt(w @ cov @ w + sigma**2)
    z = (w @ mean + b) / s
    r = np.exp(-z * z / 2 - special.log_ndtr(z)) / np.sqrt(2 * np.pi)
    return mean + r / s * cov @ w, cov - r * (z + r) / s**2 * np.outer(cov @ w, cov @ w)


def tilted_moments(mean, cov, w, b, sigma, lapse=0.0):
    """The posterior's mean and covariance, by quadrature over w·x, on which alone it is tilted."""
    spread = np.sqrt(w @ cov @ w)
    edge = -(w @ mean + b) / spread  # Where w·x + b = 0, in prior deviations.
    low = max(edge, -12) if sigma == lapse == 0 else -12
    nodes, weights = np.polynomial.legendre.leggauss(8)
    cuts = np.linspace(low, max(edge, 0) + 12, 1500)
    t = (cuts[:-1, None] + (nodes + 1) / 2 * (cuts[1] - cuts[0])).ravel()
    log_likelihood = special.log_ndtr((t - edge) * spread / sigma) if sigma else 0
    if lapse:
        log_likelihood = np.log((1 - lapse) * np.exp(log_likelihood) + lapse / 2)
    mass = special.softmax(log_likelihood - t * t / 2 + np.log(np.tile(weights, len(cuts) - 1)))
    shift = mass @ t
    gain = cov @ w / spread
    return mean + shift * gain, cov + (mass @ (t - shift) ** 2 - 1) * np.outer(gain, gain)


def gauss_search(rng, items, sigma, pairs):
    """The number of queries in one search, until the target is shown."""
    target, seen = rng.integers(len(items)), np.zeros(len(items), bool)
    mean, cov = items.mean(0), np.cov(items.T)
    for queries in range(1, len(items)):
        probes = []
        for axis in np.linalg.eigh(cov)[1].T[::-1][:pairs]:
            sample = mean + np.linalg.cholesky(cov) @ rng.normal(size=len(mean))
            probes += [sample, sample - 2 * (axis @ (sample - mean)) * axis]
        ids = nearest_unseen(items, probes, seen)
        if target in ids:
            return queries
        seen[ids] = True
        chosen = rng.choice(len(ids), p=choice_probs(cs.Probit(sigma), items[target], items[ids]))
        for rival in np.roll(ids, -chosen)[1:]:
            w = items[ids[chosen]] - items[rival]
            w /= np.linalg.norm(w)
            mean, cov = ep_update(mean, cov, w, -w @ (items[ids[chosen]] + items[rival]) / 2, sigma)
    raise AssertionError("every item was shown")
