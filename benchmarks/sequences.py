"""Hidden Markov models with Gaussian emissions: one Baum-Welch iteration, and decoding."""

import numpy as np
from harness import Row, best, peer_best, per_iteration
from hmmlearn.hmm import GaussianHMM

import latentia

SHAPES = [(200, 1000, 4, 5), (10_000, 20, 4, 5), (100, 1000, 16, 8), (20, 1000, 64, 6)]
N_COLUMNS = 2


def problem(n_sequences, length, n_states):
    rng = np.random.default_rng(0)
    means = rng.normal(size=(n_states, N_COLUMNS)) * 2
    states = np.repeat(rng.integers(n_states, size=n_sequences * length // 10), 10)
    init = {
        "startprob": np.full(n_states, 1 / n_states),
        "transmat": 0.8 * np.eye(n_states) + 0.2 / n_states,
        "means": means + 0.3,
        "covariances": np.ones((n_states, N_COLUMNS)),
    }
    return means[states] + rng.normal(size=(len(states), N_COLUMNS)), np.full(n_sequences, length), init


def hmmlearn_model(init, n_iterations):
    model = GaussianHMM(
        len(init["means"]),
        "diag",
        n_iter=n_iterations,
        tol=-np.inf,
        init_params="",
        covars_prior=0,
        implementation="scaling",
    )
    model.startprob_, model.transmat_, model.means_, model.covars_ = init.values()
    return model


def dynamax_iteration(X, lengths, init):
    import jax
    import jax.numpy as jnp
    from dynamax.hidden_markov_model import DiagonalGaussianHMM

    model = DiagonalGaussianHMM(len(init["means"]), N_COLUMNS)
    start, transitions, means, variances = (jnp.asarray(values) for values in init.values())
    parameters, properties = model.initialize(
        initial_probs=start,
        transition_matrix=transitions,
        emission_means=means,
        emission_scale_diags=variances,
    )
    emissions, state = (
        jnp.asarray(X.reshape(len(lengths), -1, N_COLUMNS)),
        model.initialize_m_step_state(parameters, properties),
    )

    @jax.jit  # Its own fit_em compiles on every call, which would be unfair to count.
    def step(parameters, emissions):
        statistics, _ = jax.vmap(lambda sequence: model.e_step(parameters, sequence))(emissions)
        return model.m_step(parameters, properties, statistics, state)[0]

    return best(lambda: jax.block_until_ready(step(parameters, emissions)))


def hmm():
    for n_sequences, length, n_states, target in SHAPES:
        X, lengths, init = problem(n_sequences, length, n_states)

        def ours(n, X=X, lengths=lengths, init=init):
            options = {"init": init, "tol": 0, "accelerate": False, "reg_covar": 0, "max_iter": n}
            return latentia.HMM(len(init["means"]), "gaussian", "diag", **options).fit(X, lengths=lengths)

        def theirs(n, X=X, lengths=lengths, init=init):
            return hmmlearn_model(init, n).fit(X, lengths)

        model, reference = ours(2), theirs(2)
        peers = {
            "hmmlearn": per_iteration(theirs, 1, 5, peer_best),
            "dynamax (float32)": dynamax_iteration(X, lengths, init),
        }
        faster, work = min(peers, key=peers.get), f"{n_sequences:,} x {length:,} steps, K={n_states}"
        agrees = np.allclose(model.transmat_, reference.transmat_, atol=1e-7)
        yield Row(f"HMM, {work}", per_iteration(ours, 1, 21), faster, peers[faster], target, agrees)
        for job, method in (("Viterbi", "predict"), ("Smoothing", "predict_proba")):
            calls = [
                lambda own=own, method=method, X=X, lengths=lengths: getattr(own, method)(X, lengths)
                for own in (model, reference)
            ]
            yield Row(
                f"{job}, {work}",
                best(calls[0]),
                "hmmlearn",
                peer_best(calls[1]),
                2,
                np.allclose(calls[0](), calls[1](), atol=1e-5),
            )


GROUPS = [hmm]
