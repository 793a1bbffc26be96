"""The arithmetic of topic models, a document at a time and vectorised across topics.

Documents come as the three arrays of a CSR matrix. A `table` has one padded row of topics for each word.
"""

import math

import numpy as np

from latentia.backends.numba.elementary import exp, log
from latentia.backends.numba.jit import helper, kernel
from latentia.backends.numba.lanes import WIDTH, add_up, load, spread, store

LEAST_LOG = -230.0  # Two factors this small still have a normal product.
_STIRLING = math.log(2 * math.pi) / 2 - 8
_MIX, _PULL = 0, 1  # Rows of a document's scratch array.


@helper
def _rising(x: float) -> tuple[float, float]:
    """x (x + 1) ... (x + 7) and its derivative, which carry the gamma function to where its series holds."""
    x = min(x, 1e20)
    a, b, c, d = x * (x + 7), (x + 1) * (x + 6), (x + 2) * (x + 5), (x + 3) * (x + 4)
    return a * b * c * d, (2 * x + 7) * ((a + b) * c * d + (c + d) * a * b)


@helper
def digamma(x: float) -> float:
    """For x > 0, to 1e-12."""
    product, slope = _rising(x)
    r = 1 / (x + 8)
    q = r * r
    series = q * (1 / 12 - q * (1 / 120 - q * (1 / 252 - q * (1 / 240 - q * (1 / 132)))))
    return log(x + 8) - r / 2 - series - slope / product


@helper
def log_gamma(x: float) -> float:
    """For x > 0, to 1e-12."""
    r = 1 / (x + 8)
    q = r * r
    series = r * (1 / 12 - q * (1 / 360 - q * (1 / 1260 - q * (1 / 1680 - q * (1 / 1188)))))
    return (x + 7.5) * log(x + 8) - x + _STIRLING + series - log(_rising(x)[0])


@helper
def _add_row(out: np.ndarray, to: int, scale: float, rows: np.ndarray, row: int) -> None:
    for k in range(0, out.shape[1], WIDTH):
        store(out, to, k, load(out, to, k) + spread(scale) * load(rows, row, k))


@helper
def _chance(table: np.ndarray, word: int, scratch: np.ndarray) -> float:
    total = spread(0.0)
    for k in range(0, table.shape[1], WIDTH):
        total = total + load(table, word, k) * load(scratch, _MIX, k)
    return add_up(total)


@helper
def _clear(rows: np.ndarray, row: int) -> None:
    for k in range(0, rows.shape[1], WIDTH):
        store(rows, row, k, spread(0.0))


@helper
def _pull(table: np.ndarray, words: np.ndarray, counts: np.ndarray, scratch: np.ndarray) -> None:
    """Sum the words' rows, each times count / chance. Four words share each load and store of `scratch`."""
    _clear(scratch, _PULL)
    odd = len(words) % 4
    for i in range(odd):
        _add_row(scratch, _PULL, counts[i] / _chance(table, words[i], scratch), table, words[i])
    for i in range(odd, len(words), 4):
        a, b, c, d = words[i], words[i + 1], words[i + 2], words[i + 3]
        p = q = r = s = spread(0.0)
        for k in range(0, table.shape[1], WIDTH):
            mix = load(scratch, _MIX, k)
            p, q = p + load(table, a, k) * mix, q + load(table, b, k) * mix
            r, s = r + load(table, c, k) * mix, s + load(table, d, k) * mix
        p, q = spread(counts[i] / add_up(p)), spread(counts[i + 1] / add_up(q))
        r, s = spread(counts[i + 2] / add_up(r)), spread(counts[i + 3] / add_up(s))
        for k in range(0, table.shape[1], WIDTH):
            pull = (
                p * load(table, a, k) + q * load(table, b, k) + r * load(table, c, k) + s * load(table, d, k)
            )
            store(scratch, _PULL, k, load(scratch, _PULL, k) + pull)


@helper
def _total(tally: np.ndarray) -> float:
    total = 0.0
    for k in range(len(tally)):
        total += tally[k]
    return total


@helper
def _set_mix(scratch: np.ndarray, tally: np.ndarray, variational: bool) -> None:
    """The tally's proportions, or exp E[log proportions] under the Dirichlet distribution that it defines."""
    total = _total(tally)
    if variational:
        whole = digamma(total)
        for k in range(len(tally)):
            scratch[_MIX, k] = exp(max(digamma(tally[k]) - whole, LEAST_LOG))
    else:
        for k in range(len(tally)):
            scratch[_MIX, k] = tally[k] * (1 / total)


@helper
def _divergence(tally: np.ndarray, prior: np.ndarray) -> float:
    """KL(Dirichlet(tally) || Dirichlet(prior)), less the prior's own normaliser."""
    total = _total(tally)
    whole, divergence = digamma(total), log_gamma(total)
    for k in range(len(tally)):
        divergence += (tally[k] - prior[k]) * (digamma(tally[k]) - whole) - log_gamma(tally[k])
    return divergence


@kernel
def dirichlet_terms(rows: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, float]:
    """E[log p] under each row's Dirichlet distribution, and the rows' total `_divergence` from `prior`."""
    logs, divergence = np.empty(rows.shape), 0.0
    for row in range(len(rows)):
        whole = digamma(_total(rows[row]))
        for column in range(len(prior)):
            logs[row, column] = digamma(rows[row, column]) - whole
        divergence += _divergence(rows[row], prior)
    return logs, divergence


@kernel
def infer(
    bounds: np.ndarray,
    words: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
    table: np.ndarray,
    prior: np.ndarray,
    variational: bool,
    max_steps: int,
    tolerance: float,
    tallies: np.ndarray,
    sums: np.ndarray,
    scratch: np.ndarray,
) -> tuple[np.ndarray, int]:
    """Update each document's tally (the prior, plus its words in each topic) in place.

    Up to `max_steps` steps settle it, and a last one adds to `sums`, unless that is empty, the expected
    counts divided by `table`. Returns each document's objective before that last step, and the steps taken.
    """
    n_topics, n_steps = len(prior), 0
    objectives = np.zeros(len(tallies))
    chances = np.empty(len(table))
    for document in range(len(tallies)):
        first, end, tally = bounds[document], bounds[document + 1], tallies[document]
        own_words, own_counts = words[first:end], counts[first:end]
        _set_mix(scratch, tally, variational)
        for _ in range(max_steps):
            _pull(table, own_words, own_counts, scratch)
            change = 0.0
            for k in range(n_topics):
                updated = prior[k] + scratch[_MIX, k] * scratch[_PULL, k]
                change += abs(updated - tally[k])
                tally[k] = updated
            _set_mix(scratch, tally, variational)
            n_steps += 1
            if change < tolerance * n_topics:
                break

        _clear(scratch, _PULL)
        for i in range(len(own_words)):
            chances[i] = _chance(table, own_words[i], scratch)
            ratio = own_counts[i] / chances[i]
            _add_row(scratch, _PULL, ratio, table, own_words[i])
            if len(sums):
                _add_row(sums, own_words[i], ratio * weights[document], scratch, _MIX)
        objective = -_divergence(tally, prior) if variational else 0.0
        for i in range(len(own_words)):
            objective += own_counts[i] * log(chances[i])
        objectives[document] = objective
        for k in range(n_topics):
            tally[k] = prior[k] + scratch[_MIX, k] * scratch[_PULL, k]
    return objectives, n_steps + len(tallies)


@kernel
def share_out(
    bounds: np.ndarray,
    words: np.ndarray,
    counts: np.ndarray,
    seeds: np.ndarray,
    shares: np.ndarray,
    table: np.ndarray,
    tallies: np.ndarray,
) -> None:
    """Give each entry the topic shares `seeds[word]`, and add its count to `table` and `tallies` in them."""
    for document in range(len(tallies)):
        for entry in range(bounds[document], bounds[document + 1]):
            _add_row(shares, entry, 1.0, seeds, words[entry])
            _add_row(table, words[entry], counts[entry], shares, entry)
            _add_row(tallies, document, counts[entry], shares, entry)


@kernel
def reshare(
    bounds: np.ndarray,
    words: np.ndarray,
    counts: np.ndarray,
    shares: np.ndarray,
    table: np.ndarray,
    tallies: np.ndarray,
    sizes: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """One collapsed sweep: share each entry among the topics by what all *other* words say of it.

    `table`, `tallies` and the topics' `sizes` include their priors, and are kept up to date.
    """
    pitch = table.shape[1]
    inverse, tally, proposal = 0, 1, 2
    for document in range(len(tallies)):
        # Reading the document's tally as it stood lets successive entries overlap in the processor.
        for k in range(pitch):
            scratch[inverse, k] = 1 / sizes[k] if sizes[k] > 0 else 0.0
            scratch[tally, k] = tallies[document, k]
        for entry in range(bounds[document], bounds[document + 1]):
            word, count = words[np.uintp(entry)], counts[np.uintp(entry)]
            total = spread(0.0)
            for k in range(0, pitch, WIDTH):
                own = spread(min(count, 1.0)) * load(shares, entry, k)
                share = (
                    (load(table, word, k) - own) * (load(scratch, tally, k) - own) * load(scratch, inverse, k)
                )
                store(scratch, proposal, k, share)
                total = total + share
            scale = spread(1 / add_up(total))
            for k in range(0, pitch, WIDTH):
                before = load(shares, entry, k)
                store(shares, entry, k, load(scratch, proposal, k) * scale)
                change = spread(count) * (load(shares, entry, k) - before)  # As rounded, so nothing drifts.
                store(table, word, k, load(table, word, k) + change)
                store(tallies, document, k, load(tallies, document, k) + change)
        for k in range(pitch):
            sizes[k] += tallies[document, k] - scratch[tally, k]
