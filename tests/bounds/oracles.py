"""Every bound's formula in mpmath, written from the documentation.

An oracle gets the request in 60 digits and the answer's terms, from which it takes only the free
choices, such as a scheme. It returns the exact value or, where finding a root would be slow, a
function that says whether a number is at least that value.
"""

import math
from fractions import Fraction

from tests.bounds import exact
from tests.bounds.exact import LN2, chi2_tail, exp, kl, largest, ln, mp, mpf, sqrt


def _or(value, default):
    return default if value is None else value


def _paid(r):
    return ln(r.candidates / r.delta)


def held_out(r, terms):
    if r.empirical_risk is not None:
        return r.loss_bound * exact.kl_upper(r.empirical_risk / r.loss_bound, _paid(r) / r.n)
    errors = r.errors
    if errors is None:
        errors = math.ceil(Fraction(float(r.error_rate)) * int(r.n))
        excess = float(r.error_rate) - (errors - 1) / int(r.n)
        if errors > 1 and excess <= min(2.0**-51, 1e-6 / int(r.n)):
            errors -= 1
    if errors == r.n:
        return r.loss_bound

    def at_least(value):
        risk = value / r.loss_bound
        if not 0 < risk < 1:
            return risk >= 1
        unlucky = exact.beta_below(r.n - errors, errors + 1, ln((1 - risk) / risk))
        return unlucky <= r.delta / r.candidates

    return at_least


def description_length(r, terms):
    if r.errors == r.n:
        return mpf(1)
    level = r.delta / r.candidates / 256**r.bytes / (r.bytes + 1) / (r.bytes + 2)

    def at_least(risk):
        if not 0 < risk < 1:
            return risk >= 1
        return exact.beta_below(r.n - r.errors, r.errors + 1, ln((1 - risk) / risk)) <= level

    return at_least


def pac_bayes(r, terms):
    divergence = r.kl if r.kl is not None else r.subspace * ln((r.clip + r.noise) / r.noise)
    observed, paid = r.empirical_risk / r.loss_bound, _paid(r)
    if r.draws is not None:
        paid += LN2
        observed = exact.kl_upper(observed, paid / r.draws)
    return r.loss_bound * exact.kl_upper(observed, (divergence + paid + ln(2 * sqrt(r.n))) / r.n)


def cmi(r, terms):
    spread = _or(r.loss_spread, _or(r.loss_bound, 1) ** 2)
    if r.lipschitz is not None:
        spread = 4 * (r.lipschitz * r.radius) ** 2
    each = r.per_sample_cmi or [r.cmi / r.n]
    if r.loss_spread is not None:
        # The worst way to share the spread out is in proportion to the information.
        leaks = [min(i, LN2) for i in each]
        r.per_sample_spread = [spread * len(each) * i / (sum(leaks) or 1) for i in leaks]
    spreads = r.per_sample_spread or [spread] * len(each)
    roots = [sqrt(2 * s * min(i, LN2)) for s, i in zip(spreads, each, strict=True)]
    return sum(roots) / len(each) + _or(r.distortion, 0) + _or(r.optimization_error, 0)


def projected_cmi(r, terms):
    generalized = r.problem == "generalized-linear"
    default = (math.isqrt(int(r.n) - 1) + 1, 1.1, 0.5) if generalized else (1, 1, 0.4)
    if r.best_scheme:
        default = terms["subspace"], terms["clip"], terms["noise"]
    d, c, nu = (
        mpf(_or(*pair)) for pair in zip((r.subspace, r.clip, r.noise), default, strict=True)
    )
    information = min(d * mp.log1p(c / nu), r.n * LN2)
    if generalized:
        noise = nu * exact.gamma_ratio(d / 2 + 1, (d + 3) / 2) / sqrt(mp.pi)
        gap = sqrt(8 * (c + nu) ** 2 * information / r.n)
        gap += 2 * (chi2_tail(d, d * c**2) + sqrt(2 / d) + noise)
    else:
        gap = sqrt(4 * (c + nu) ** 2 * information / r.n) + chi2_tail(d + 2, d * c**2) / sqrt(r.n)
    factor = 2 if r.problem == "squared-distance" else 1
    return factor * r.lipschitz * r.radius * r.feature_bound * gap + _or(r.optimization_error, 0)


def compression(r, terms):
    d = _or(r.subspace, mpf(terms["subspace"]))
    if r.guarantee == "average-gap":
        return chi2_tail(d + 2, d * r.clip**2) / sqrt(r.n)
    change = chi2_tail(d, d * r.clip**2) + sqrt(2 / d)
    return change / sqrt(r.n) if r.guarantee == "fixed-gap" else change


def tracing(r, terms):
    blind = mpf(2) ** -r.recalled
    return min(1, r.soundness + largest(lambda p: kl(p, blind) <= r.cmi, blind, mpf(1)))


def membership(r, terms):
    def allowed(recall, false_alarms):
        b = min(false_alarms, 1 - recall)
        a = b + recall - false_alarms
        return a + b == 0 or (a + b) * kl(b / (a + b), mpf(0.5)) <= r.cmi / r.n

    if r.cmi == 0:
        return _or(r.false_positive_rate, r.true_positive_rate)
    if r.true_positive_rate is None:
        return largest(lambda t: allowed(t, r.false_positive_rate), r.false_positive_rate, mpf(1))
    recall = r.true_positive_rate
    return 0 if allowed(recall, 0) else largest(lambda f: not allowed(recall, f), 0, recall)


def mixture_information(r, terms):
    return exact.mixture_information(r.separation, r.weight)


def _epochs(r):
    """Each run of equal epochs: its step size, its noise and its length."""
    if not isinstance(r.step_size, list):
        return [(r.step_size, r.noise, r.epochs)]
    noises = r.noise if isinstance(r.noise, list) else [r.noise] * len(r.step_size)
    return [(step, noise, 1) for step, noise in zip(r.step_size, noises, strict=True)]


def _revealed(r, step, noise):
    if step == 0 or noise == 0:
        return LN2 * (step > 0)
    return exact.mixture_information(2 * step * r.gradient_bound / (r.batch_size * noise))


def sgld(r, terms):
    information = sum(count * _revealed(r, step, noise) for step, noise, count in _epochs(r))
    return r.loss_bound * sqrt(2 * min(LN2, information))


def _powers(log_ratio, count):
    return mp.expm1(count * log_ratio) / mp.expm1(log_ratio) if log_ratio else count


def lossy_sgld(r, terms):
    nu, batches = _or(r.perturbation, mpf(terms["perturbation"])), mp.floor(r.n / r.batch_size)
    information = 0
    for step, own_noise, count in _epochs(r):
        noise, log_kept = mp.hypot(own_noise, nu), 0
        if r.radius is not None and noise > 0:
            reach = (r.radius + step * r.gradient_bound) / noise
            log_kept = mp.log1p(-mp.erfc(min(reach, 100) / sqrt(2)))
        fresh = _revealed(r, step, noise) * _powers(log_kept, batches) / batches
        information *= exp(log_kept * (batches - 1) * count)
        information += fresh * _powers(log_kept * (batches - 1), count)
    weight = _powers(ln(r.contraction), r.epochs * batches) if r.contraction else 1
    norm = sqrt(2) * exact.gamma_ratio((r.subspace + 1) / 2, r.subspace / 2)
    return r.loss_bound * sqrt(2 * min(LN2, information)) + 2 * r.lipschitz * norm * nu * weight


def lasso_stability(r, terms):
    mu = (sqrt(r.incoherence) - r.perturbation) ** 2
    if r.least_slack is None:
        return 3 * r.perturbation * sqrt(r.sparsity) / (r.l1 * mu)
    return r.perturbation / mu * (sqrt(r.sparsity) / r.l1 + 1)


def _learning(r):
    radius, delta = r.radius, r.delta / r.candidates
    if r.radius_from_data:
        power = next(j for j in range(200) if 2**j >= radius)
        radius, delta = mpf(2) ** power, delta / ((power + 1) * (power + 2))
    drift = 4 * r.lipschitz * (1 + 6 * radius * sqrt(r.sparsity) / r.incoherence) / (r.n * r.l1)
    return radius, delta, ln(8 * sqrt(r.atoms) * r.n), r.atoms * ln(max(1, 4 * radius * r.n)), drift


def overcomplete(r, terms):
    _, delta, c, h, drift = _learning(r)
    price = ln(2 * mp.pi**2 * r.atoms * ln(4 / r.incoherence, 2) ** 2 / (3 * delta))
    cover = r.dimension * r.atoms * c
    root = sqrt(2 * (cover + h + price) / r.n)
    return 2 * r.loss_bound * (root + mp.ceil((cover + price) / LN2) / r.n) + drift


def dimension_free(r, terms):
    radius, delta, c, h, drift = _learning(r)
    k, n = r.atoms, r.n
    alpha = (ln(4 / r.incoherence, 2) * ln(4 / r.incoherence_2s, 2)) ** 2
    price = ln(11 * alpha * k / delta)
    eta = mp.ceil(price / LN2)
    complexity = 16 * sqrt(mp.pi * r.sparsity / n) * r.lipschitz * radius * k / r.incoherence_2s
    root = sqrt(2 * (k**2 * c + h + eta * ln(n) + price + LN2) / n)
    return complexity + r.loss_bound * (4 * root + 8 * eta / n) + drift


def reconstruction(r, terms):
    doubled = 2 * r.l1
    bracket = 14 / doubled + sqrt(max(0, ln(16 * r.n / doubled**2))) / 2
    return (r.atoms / sqrt(r.n) * bracket + sqrt(_paid(r) / (2 * r.n))) / 2


def privacy_audit(r, terms):
    def at_least(epsilon):
        counts = r.canaries, r.guesses, r.correct
        level = r.delta / r.candidates
        return epsilon >= 0 and exact.audit_p_value(*counts, r.privacy_delta, epsilon) >= level

    return at_least


def rademacher_linear(r, terms):
    expected = 2 * r.lipschitz * r.radius * r.feature_bound / sqrt(r.n)
    return expected + r.loss_bound * sqrt(_paid(r) / (2 * r.n))


def finite_class(r, terms):
    nats = ln(r.hypotheses) if r.bits is None else r.bits * LN2
    return r.loss_bound * sqrt((nats - ln(r.delta)) / (2 * r.n))


def mutual_information(r, terms):
    sigma = r.subgaussian or r.loss_bound / 2
    return sqrt(2 * sigma**2 * r.information / r.n)


def sample_compression(r, terms):
    return r.loss_bound * sqrt(2 * min(r.size * ln(2 * r.n), r.n * LN2) / r.n)


def pick_to_learn(r, terms):
    if r.kept == r.n:
        return mpf(1)

    def at_least(risk):
        if not 0 < risk < 1:
            return risk >= 1
        more = exact.beta_below(r.kept + 1, r.n - r.kept, ln(risk / (1 - risk)))
        as_many = mp.binomial(r.n, r.kept) * risk**r.kept * (1 - risk) ** (r.n - r.kept)
        return r.delta / r.candidates * more >= r.n * risk * as_many

    return at_least
