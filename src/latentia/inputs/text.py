"""From files to texts, and from texts to word counts."""

import os
import re
import unicodedata
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

from latentia.core.documentation import documented
from latentia.core.errors import FitWarning, InputError
from latentia.core.files import FilePath
from latentia.core.types import Rows

Tokenizer = Callable[[str], Iterable[str]]
StopWords = Collection[str] | Literal["auto"] | None

_HAN = "\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0003134f"
_RUNS = re.compile(rf"([{_HAN}]+)|([^\W\d_{_HAN}][^\W_{_HAN}]+)")
_FEW_TEXTS = 50  # With fewer, a word that only one of them uses may still be a topic's.

# scikit-learn's list lacks these, and what an apostrophe leaves of a contraction.
_ENGLISH = (
    "aren couldn did didn does doesn doing don hadn hasn haven isn just ll said shouldn ve wasn weren wouldn"
)
_CHINESE = """
的 地 得 了 着 过 吗 呢 吧 啊 呀 嘛 哦 么 之 所 等 等等 们 个 些 种 次 第 一 二 两 三 几 一个 一些 一种
一样 一直 我 你 您 他 她 它 我们 你们 他们 她们 它们 咱们 自己 大家 其 其他 其它 其中 此 该 各 每 某 本 这
那 哪 谁 这个 那个 这些 那些 这样 那样 这种 那种 这里 那里 这么 那么 哪里 哪些 什么 怎么 怎样 如何 为什么
多少 是 有 没 没有 不 不是 就是 会 能 要 可 可以 可能 能够 应该 需要 说 做 来 去 到 进行 表示 在 于 从 向
往 对 对于 关于 把 被 让 使 给 为 为了 以 由 由于 按 按照 根据 通过 比 跟 同 和 与 及 以及 或 或者 而 而且
并 并且 但 但是 可是 不过 然而 因 因为 所以 因此 于是 如 如果 若 虽然 即使 只要 只有 不仅 还是 然后 同时
另外 此外 则 即 也 都 就 还 又 再 才 只 只是 很 更 最 太 非常 已 已经 曾 曾经 将 正 正在 却 便 仍 仍然 上
下 中 里 内 外 前 后 时 时候 之后 之前 之间 以后 以前 以上 以下 目前 现在 多 许多 很多 所有 任何 這 個 們
這個 這些 這樣 我們 你們 他們 什麼 沒有 為 為了 因為 與 於 對 從 會 說 來 還 並 將 後 時 過 著 嗎 已經
"""
STOP_WORDS = ENGLISH_STOP_WORDS | frozenset(_ENGLISH.split()) | frozenset(_CHINESE.split())


@documented()
def read_texts(folder: FilePath, encoding: str | None = None) -> tuple[list[str], list[str]]:
    """Read the files in and below a folder, except hidden ones.

    Parameters
    ----------
    folder : path
        Each file in it is one document.
    encoding : str
        That of all the files. By default each is recognised or, with a `FitWarning`, guessed.

    Returns
    -------
    names : list of str
        The files' paths from the folder, sorted.
    texts : list of str
        Their contents, for `LDA` or `PLSA`.

    Examples
    --------
    >>> from pathlib import Path
    >>> from latentia.inputs.text import read_texts
    >>> Path("news").mkdir()
    >>> _ = Path("news/monday.txt").write_text("Rates rose.")
    >>> read_texts("news")
    (['monday.txt'], ['Rates rose.'])
    """
    from latentia.tables import decode

    root = Path(folder)
    if not root.is_dir():
        raise InputError(f"{root} is not a folder")
    paths = (path.relative_to(root) for path in root.rglob("*") if path.is_file())
    names = sorted(path.as_posix() for path in paths if not any(part.startswith(".") for part in path.parts))
    if not names:
        raise InputError(f"There are no files in {root}")
    with warnings.catch_warnings(record=True, action="always") as guesses:
        texts = [decode((root / name).read_bytes(), os.fspath(root / name), encoding) for name in names]
    if guesses:
        others = f" The encodings of {len(guesses) - 1:,} more files were guessed too." if guesses[1:] else ""
        warnings.warn(f"{guesses[0].message}{others}", FitWarning, stacklevel=2)
    return names, texts


def tokenize(text: str) -> Iterator[str]:
    """Lower-case words of two or more characters that begin with a letter, and Chinese words."""
    for chinese, word in _RUNS.findall(unicodedata.normalize("NFKC", text).lower()):
        if word:
            yield word
        else:
            import rjieba  # Its dictionary takes time to load, and most texts never need it.

            yield from rjieba.cut(chinese)


def as_texts(X: Rows) -> list[str] | None:
    """The texts, with "" for blanks, if `X` is one column of strings other than Parquet files' names."""
    if isinstance(X, str) and not os.path.exists(X):
        raise InputError(f"There is no file {X[:80]!r}. If that is one document, put it in a list")
    column = nw.from_native(X, pass_through=True, allow_series=True)
    if isinstance(column, nw.DataFrame) and column.shape[1] == 1:
        column = column.get_column(column.columns[0])
    if isinstance(column, nw.Series):
        X = [None if blank else cell for cell, blank in zip(column.to_list(), column.is_null(), strict=True)]
    elif isinstance(X, Iterator):
        raise InputError("An iterator can be read only once. Give a list, or give batches to partial_fit")
    elif isinstance(X, np.ndarray) and X.ndim == 1:
        X = list(X)
    if not isinstance(X, list | tuple) or not any(isinstance(cell, str) for cell in X):
        return None
    if all(isinstance(cell, str) and cell.endswith(".parquet") for cell in X):
        return None
    for row, cell in enumerate(X):
        if not (isinstance(cell, str) or cell is None or (isinstance(cell, float) and np.isnan(cell))):
            raise InputError(
                f"Row {row} is of type {type(cell).__name__}, among texts. Give every document as a string"
            )
    return [cell if isinstance(cell, str) else "" for cell in X]


def learn_words(
    texts: Sequence[str],
    tokenizer: Tokenizer,
    stop_words: StopWords,
    min_df: float | Literal["auto"],
    **limits: float | None,
) -> tuple[sparse.csr_array, list[str]]:
    """The counts and their vocabulary. `min_df` and the other `limits` are `CountVectorizer`'s."""
    if isinstance(stop_words, str) and stop_words != "auto":
        raise InputError(f'stop_words must be "auto", None or a collection of words, not {stop_words!r}')
    dropped = (
        STOP_WORDS if isinstance(stop_words, str) else frozenset(() if stop_words is None else stop_words)
    )
    min_df = 1 + (len(texts) >= _FEW_TEXTS) if min_df == "auto" else min_df
    vectorizer = CountVectorizer(
        analyzer=lambda text: [word for word in tokenizer(text) if word not in dropped],
        min_df=min_df,
        **limits,
    )
    try:
        counts = vectorizer.fit_transform(texts)
    except ValueError as error:
        if not str(error).startswith(("empty vocabulary", "After pruning")):
            raise
        raise InputError(
            f"The vocabulary is empty: the texts hold nothing but stop words, or words that min_df={min_df} "
            f"and max_df={vectorizer.max_df} leave out"
        ) from None
    return sparse.csr_array(counts), vectorizer.get_feature_names_out().tolist()


def count_words(texts: Sequence[str], tokenizer: Tokenizer, vocabulary: Sequence[str]) -> sparse.csr_array:
    return sparse.csr_array(CountVectorizer(analyzer=tokenizer, vocabulary=vocabulary).transform(texts))
