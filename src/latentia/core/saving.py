"""Saving and loading a model: its kind, its arguments, what it has learnt, and what the user attached."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from importlib import import_module
from typing import Self

from latentia.core import version1
from latentia.core.archive import Document, read_archive, write_archive
from latentia.core.arguments import decoded, encoded, stored_class, stored_name
from latentia.core.files import FilePath
from latentia.core.section import Section


class Saveable(ABC):
    """A `stored` class whose constructor's arguments are also its attributes."""

    def save(self, path: FilePath) -> None:
        """Write the model to one file, which `latentia.load` reads. It holds no code and no rows.

        Parameters
        ----------
        path : path
            The file to write. It appears whole or not at all.

        Examples
        --------
        >>> import latentia
        >>> latentia.Mixture(1).fit([[1.5], [2.0], [4.0]]).save("model.latentia")
        >>> latentia.load("model.latentia").n_components_
        1
        """
        write_archive({"model": self._document()}, path)

    @abstractmethod
    def _saved_fit(self) -> Document | None: ...

    @abstractmethod
    def _restore_fit(self, fit: Section) -> None: ...

    @abstractmethod
    def _fitted_names(self) -> Collection[str]:
        """The attributes that `_restore_fit` sets, and any that no file holds."""

    def _saved_arguments(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in _argument_names(type(self))}

    def _document(self) -> Document:
        fit, arguments, own = self._saved_fit(), self._saved_arguments(), self._fitted_names()
        attached = [name for name in vars(self) if name not in arguments and name not in own]
        return {
            "kind": stored_name(self),
            "arguments": {name: encoded(value) for name, value in arguments.items()},
            "fit": fit,
            "attributes": {name: encoded(vars(self)[name]) for name in attached},
        }

    @classmethod
    def _restored(cls, document: Section) -> Self:
        kind = stored_class(document.get("kind", str))
        if not issubclass(kind, cls):
            raise document.refusal("kind", f"be a {cls.__name__}")
        entries = {**document.section("attributes").entries, **document.section("arguments").entries}
        values = {name: decoded(entry) for name, entry in entries.items()}
        model = kind(**{name: values.pop(name) for name in _argument_names(kind) if name in values})
        # A subclass may pass arguments on without naming them, and the fit is restored with those in place.
        vars(model).update({name: values[name] for name in values.keys() & vars(model)})
        if document.has("fit"):
            model._restore_fit(document.section("fit"))
        for name in values:
            if name in model._fitted_names() or callable(getattr(kind, name, None)):
                raise document.refusal("attributes", f"not replace {name}")
        vars(model).update(values)
        return model


def _argument_names(kind: type) -> list[str]:
    parameters = inspect.signature(kind).parameters.values()
    return [own.name for own in parameters if own.kind not in (own.VAR_POSITIONAL, own.VAR_KEYWORD)]


def read_model(path: FilePath, homes: Mapping[str, str]) -> Saveable:
    """`homes` names the latentia module of each kind, which is imported on demand."""

    def interpret(document: Document) -> Saveable:
        if document["version"] == 1:
            document = {"model": version1.converted(document["model"])}
        model = Section(document).section("model")
        if (kind := model.get("kind", str)) in homes:
            import_module(f"latentia.{homes[kind]}")
        return Saveable._restored(Section(model.entries))

    return read_archive(path, interpret)
