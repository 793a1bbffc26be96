"""What a topic model's columns of counts stand for, and how documents are turned into them."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Literal

from latentia.core.archive import Document
from latentia.core.arguments import decoded, encoded
from latentia.core.errors import InputError, plural
from latentia.core.section import Section
from latentia.core.types import PerRow, Rows
from latentia.inputs import text
from latentia.inputs.corpus import open_counts
from latentia.inputs.opening import Input


@dataclass(frozen=True, kw_only=True)
class Wording:
    """How words are found in texts: a topic model's arguments."""

    tokenizer: text.Tokenizer | str | None  # A loaded model has only its name.
    stop_words: text.StopWords
    min_df: float | Literal["auto"]
    max_df: float
    max_features: int | None
    vocabulary: Collection[str] | None
    n_jobs: int | None

    @property
    def tokenize(self) -> text.Tokenizer:
        if isinstance(self.tokenizer, str):
            raise InputError(
                f"This model's tokenizer is {self.tokenizer!r}, and a model file holds no code. "
                "Give it the function with set_params(tokenizer=...), or give it counts"
            )
        return self.tokenizer or text.tokenize

    def given_words(self) -> list[str] | None:
        if self.vocabulary is None:
            return None
        words = [str(word) for word in self.vocabulary]
        if isinstance(self.vocabulary, str | dict | set) or not 0 < len(words) == len(set(words)):
            raise InputError("vocabulary must be a list of distinct words, in the order of the columns")
        return words


@dataclass(frozen=True)
class Vocabulary:
    size: int
    words: list[str] | None  # If they have names.
    columns: list[Hashable] | None  # If they were a frame's.

    def __post_init__(self) -> None:
        for name, words in (("vocabulary_", self.words), ("The list of columns", self.columns)):
            if words is not None and len(words) != self.size:
                raise InputError(f"{name} has {len(words)} words, but n_features_in_ is {self.size}")

    @classmethod
    def learn(cls, X: Rows, weights: PerRow, wording: Wording) -> tuple["Vocabulary", Input]:
        """What the words are, and their counts."""
        words, texts = wording.given_words(), text.as_texts(X)
        if texts is not None and words is not None:
            X = text.count_words(texts, wording.tokenize, words)
        elif texts is not None:
            limits = {"max_df": wording.max_df, "max_features": wording.max_features}
            X, words = text.learn_words(texts, wording.tokenize, wording.stop_words, wording.min_df, **limits)
        source = open_counts(X, wording.n_jobs).with_rows(weights, None)
        unused = {*source.reserved, *source.head.index}
        names = [name for name in source.head.names if name not in unused]
        if words is not None and len(words) != len(names):
            raise InputError(
                f"The vocabulary has {plural(len(words), 'word')}, but X has {len(names)} columns"
            )
        if not source.head.is_frame:
            return cls(len(names), words, None), source
        if words is None and all(isinstance(name, str) for name in names):
            words = list(map(str, names))
        return cls(len(names), words, names), source

    def count(self, X: Rows, weights: PerRow, wording: Wording, reader: str) -> Input:
        """New documents' counts. `reader` names the model, for a message."""
        if (texts := text.as_texts(X)) is not None:
            if self.words is None:
                raise InputError("A model of unnamed counts cannot read texts. Fit it with vocabulary=")
            X = text.count_words(texts, wording.tokenize, self.words)
        source = open_counts(X, wording.n_jobs).with_rows(weights, None)
        if self.columns_in(source) is None and len(source.head.names) != self.size:
            raise InputError(
                f"X has {len(source.head.names)} features, but {reader} is expecting "
                f"{self.size} features as input: one count for each word"
            )
        return source

    def columns_in(self, source: Input) -> Sequence[Hashable] | None:
        """The names by which to find the words, or None to go by position."""
        return (self.columns or self.words) if source.head.is_frame else None

    def word(self, number: int) -> str:
        return self.words[number] if self.words else f"x{number}"

    def saved(self) -> Document:
        return {"size": self.size, "words": self.words, "columns": encoded(self.columns)}

    @classmethod
    def restored(cls, saved: Section) -> "Vocabulary":
        words = saved.texts("words") if saved.has("words") else None
        return cls(saved.whole("size", 1), words, decoded(saved.optional("columns", list)))
