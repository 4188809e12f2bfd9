"""Seeded requests for every bound, over its whole range and often at its ends."""

import math
import random


class Draw(random.Random):
    def between(self, low, high):
        """Log-uniform, or one of the ends."""
        inside = math.exp(self.uniform(math.log(low), math.log(high)))
        return min(max(self.choice([low, high, *[inside] * 8]), low), high)

    def whole(self, high=1e15, low=1):
        return round(self.between(low, self.choice([high, high, max(low, min(high, 300))])))

    def part(self, total):
        count = self.choice([0, self.whole(total), self.whole(total), self.randint(0, total)])
        return self.choice([count, total - count])

    def share(self):
        small = self.between(self.choice([1e-300, 1e-15, 1e-4]), 0.5)
        return self.choice([0.0, 1.0, small, small, small, 1 - small, self.random(), self.random()])

    def delta(self):
        return self.choice([0.05, self.between(1e-300, 0.5), self.between(1e-9, 0.999)])

    def scale(self):
        return self.choice([1.0, self.between(1e-2, 1e2), self.between(1e-40, 1e40)])

    def nats(self):
        return self.choice([0.0, self.between(1e-20, 1e16), *[self.between(1e-3, 1e4)] * 4])

    def confidence(self):
        return {"delta": self.delta(), "candidates": self.choice([1, 1, self.whole()])}

    def scales(self, *names):
        return {name: self.scale() for name in names}

    def some(self, **fields):
        return {name: value for name, value in fields.items() if self.random() < 0.5}

    def one(self, **fields):
        name = self.choice(list(fields))
        return {name: fields[name]}

    def scheme(self):
        clip = self.choice([self.between(0.01, 30), 1 + self.between(1e-8, 0.2)])
        return {"subspace": self.whole(1e12), "clip": clip, "noise": self.between(1e-6, 1e3)}


def held_out(draw):
    n, scale = draw.whole(), draw.scale()
    observed = draw.one(
        errors=draw.part(n), error_rate=draw.share(), empirical_risk=draw.share() * scale
    )
    return {"n": n, "loss_bound": scale, **observed, **draw.confidence()}


def pac_bayes(draw):
    scale = draw.scale()
    return {
        "n": draw.whole(low=8),
        "loss_bound": scale,
        "empirical_risk": draw.share() * scale,
        **draw.choice([{"kl": draw.nats()}, draw.scheme()]),
        **draw.some(draws=draw.whole()),
        **draw.confidence(),
    }


def cmi(draw):
    extras = draw.some(distortion=draw.share(), optimization_error=draw.share())
    losses = [
        draw.scales("loss_bound"),
        draw.scales("lipschitz", "radius"),
        {"loss_spread": draw.nats()},
    ]
    if draw.random() < 0.7:
        return {"n": draw.whole(), "cmi": draw.nats(), **draw.choice(losses), **extras}
    n = draw.whole(50)
    losses.append({"per_sample_spread": [draw.nats() for _ in range(n)]})
    return {
        "n": n,
        "per_sample_cmi": [draw.share() for _ in range(n)],
        **draw.choice(losses),
        **extras,
    }


def projected_cmi(draw):
    return {
        "problem": draw.choice(
            ["linear", "strongly-convex", "squared-distance", *["generalized-linear"] * 2]
        ),
        "n": draw.whole(),
        **draw.scales("lipschitz", "radius", "feature_bound"),
        **draw.some(**draw.scheme(), optimization_error=draw.share()),
        "best_scheme": draw.random() < 0.15,
    }


def compression(draw):
    scheme = draw.scheme()
    size = draw.one(
        subspace=scheme.pop("subspace"),
        rate=draw.between(0.01, 0.499),
        distortion=draw.between(1e-6, 1),
    )
    if "distortion" in size:
        scheme["clip"] = 1 + draw.between(1e-4, 3)
    return {
        "n": draw.whole(),
        "dimension": draw.whole(1e12),
        "guarantee": draw.choice(["average-gap", "fixed-gap", "fixed-risk"]),
        "model_norm": draw.between(1e-3, 1),
        **scheme,
        **size,
    }


def tracing(draw):
    recalled = draw.whole()
    known = draw.some(n=draw.whole(low=recalled))
    return {"cmi": draw.nats(), "recalled": recalled, "soundness": draw.share(), **known}


def membership(draw):
    rate = draw.one(false_positive_rate=draw.share(), true_positive_rate=draw.share())
    return {"n": draw.whole(), "cmi": draw.nats(), **rate}


def mixture_information(draw):
    size = draw.choice([0.0, draw.between(1e-200, 1e200), *[draw.between(0.01, 15)] * 6])
    return {"separation": size * draw.choice([1, 1, -1]), "weight": draw.share()}


def sgld(draw):
    epochs, batch_size = draw.whole(), draw.whole(1e6)
    step_size, noise = draw.between(1e-6, 10), draw.between(1e-6, 10)
    if draw.random() < 0.3:
        epochs = draw.whole(4)
        step_size = [draw.choice([0.0, *[draw.between(1e-6, 10)] * 4]) for _ in range(epochs)]
        noise = draw.choice([noise, [draw.between(1e-6, 10) for _ in range(epochs)]])
    fields = {"epochs": epochs, "batch_size": batch_size, "step_size": step_size, "noise": noise}
    return fields | draw.scales("gradient_bound", "loss_bound")


def lossy_sgld(draw):
    fields = sgld(draw)
    return {
        **fields,
        "n": draw.whole(low=fields["batch_size"]),
        "subspace": draw.whole(1e12),
        "lipschitz": draw.scale(),
        "contraction": draw.share(),
        **draw.some(noise=0.0, radius=draw.between(1e-6, 10), perturbation=draw.between(1e-6, 10)),
    }


def lasso_stability(draw):
    l1, sparsity, incoherence = draw.between(1e-6, 0.999), draw.whole(1e12), draw.between(1e-8, 1)
    tau = l1 * draw.between(1e-6, 1)
    fields = {"l1": l1, "sparsity": sparsity, "incoherence": incoherence}
    if draw.random() < 0.5:
        radius = min(tau**2 * l1 / 43, math.sqrt(incoherence) * 0.99)
        return fields | {"margin": tau, "perturbation": radius * draw.share()}
    radius = tau * incoherence * l1 / (8 * sparsity)
    margins = {"least_slack": tau, "least_coefficient": tau * draw.between(1, 10)}
    return fields | margins | {"perturbation": radius * draw.share()}


def _learning(draw, constant):
    atoms, l1 = draw.whole(1e12), draw.between(1e-2, 2)
    margin = l1 * draw.choice([1, draw.between(1e-2, 1)])
    return {
        "n": draw.whole(low=math.ceil(constant / margin**2 / l1) + 1),
        "atoms": atoms,
        "sparsity": draw.whole(atoms),
        "incoherence": draw.between(1e-12, 1),
        "margin": margin,
        "l1": l1,
        "radius_from_data": draw.random() < 0.3,
        **draw.scales("radius", "lipschitz", "loss_bound"),
        **draw.confidence(),
    }


def overcomplete(draw):
    fields = _learning(draw, 387)
    return fields | {"dimension": draw.whole(1e12, low=fields["sparsity"])}


def dimension_free(draw):
    return _learning(draw, 43) | {"incoherence_2s": draw.between(1e-12, 1)}


def reconstruction(draw):
    return {"n": draw.whole(), "atoms": draw.whole(1e12), "l1": draw.scale(), **draw.confidence()}


def privacy_audit(draw):
    private = draw.choice([0.0, draw.between(1e-12, 1e-3)])
    guesses = draw.whole(3000 if private else 1e15)
    return {
        "canaries": guesses * draw.choice([1, 5]),
        "guesses": guesses,
        "correct": draw.choice([draw.part(guesses), draw.randint(guesses // 2, guesses)]),
        "privacy_delta": private,
        **(draw.some(delta=draw.between(1e-4, 0.4)) if private else draw.confidence()),
    }


def rademacher_linear(draw):
    scales = draw.scales("lipschitz", "radius", "feature_bound", "loss_bound")
    return {"n": draw.whole(), **scales, **draw.confidence()}


def finite_class(draw):
    size = draw.one(hypotheses=draw.whole(), bits=draw.nats())
    return {"n": draw.whole(), "delta": draw.delta(), "loss_bound": draw.scale(), **size}


def mutual_information(draw):
    loss = draw.one(loss_bound=draw.scale(), subgaussian=draw.scale())
    return {"n": draw.whole(), "information": draw.nats(), **loss}


def sample_compression(draw):
    n = draw.whole()
    return {"n": n, "size": draw.part(n), "loss_bound": draw.scale()}


def pick_to_learn(draw):
    n = draw.whole()
    return {"n": n, "kept": draw.part(n), **draw.confidence()}


def description_length(draw):
    n = draw.whole()
    length = draw.choice([draw.part(n), draw.whole(max(1, n // 50))])
    return {"n": n, "errors": draw.part(n), "bytes": length, **draw.confidence()}


def function_name(bound):
    """Pytest would collect a function named after `test-set`."""
    return "held_out" if bound == "test-set" else bound.replace("-", "_")


def requests(bound, count, seed=0):
    draw = Draw(f"{bound} {seed}")
    return [globals()[function_name(bound)](draw) for _ in range(count)]
