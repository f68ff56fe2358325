"""A function's signature and docstring as a JSON Schema, and arguments checked against it."""

import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any

import docstring_parser
from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from lilith.core.errors import ToolError, UsageError

_CONFIG = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class _Terse(GenerateJsonSchema):
    """Schemas are paid for on every turn: no titles, and optional instead of "or null"."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if schema.get("default") not in (None, "", 0):
            return super().default_schema(schema)
        inner = schema["schema"]
        return self.generate_inner(inner["schema"] if inner["type"] == "nullable" else inner)


class Signature:
    def __init__(self, function: Callable[..., Any], hide: Callable[[Any], bool]) -> None:
        self.name: str = getattr(function, "__name__", "")
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", self.name):
            raise UsageError(
                f"A tool must be a function with a plain ASCII name, not {function!r}."
            )
        doc = docstring_parser.parse(inspect.getdoc(function) or "")
        self.description = (doc.description or self.name).strip()
        notes = {note.arg_name: " ".join((note.description or "").split()) for note in doc.params}
        try:
            given = inspect.signature(function, eval_str=True).parameters.values()
            self.hidden = [p.name for p in given if hide(p.annotation)]
            self._shown = [p for p in given if p.name not in self.hidden]
            # Numbered fields, since a parameter may be called `json` or `copy` and a field not.
            fields: dict[str, Any] = {
                f"p{n}": self._field(p, notes.get(p.name)) for n, p in enumerate(self._shown)
            }
            self._model = create_model(self.name, __config__=_CONFIG, **fields)
            self.schema = self._model.model_json_schema(schema_generator=_Terse)
        except (PydanticUserError, NameError) as error:
            raise UsageError(f"The parameters of {self.name} have no JSON form: {error}") from error
        del self.schema["title"], self.schema["additionalProperties"]

    def _field(self, parameter: inspect.Parameter, note: str | None) -> tuple[Any, Any]:
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise UsageError(f"The tool {self.name} must take named parameters, not {parameter}.")
        hint = Any if parameter.annotation is parameter.empty else parameter.annotation
        described: dict[str, Any] = {"description": note} if note else {}
        default = ... if parameter.default is parameter.empty else parameter.default
        return Annotated[hint, Field(alias=parameter.name, **described)], default

    def check(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The function's keyword arguments, or a ToolError that says what to change."""
        optional = {p.name for p in self._shown if p.default is not p.empty}
        given = {k: v for k, v in arguments.items() if v is not None or k not in optional}
        try:
            checked = self._model.model_validate(given)
        except ValidationError as error:
            names = ", ".join(p.name for p in self._shown) or "no arguments"
            raise ToolError(
                f"Bad arguments: {problems(error)}. {self.name} takes {names}."
            ) from None
        return {p.name: getattr(checked, f"p{n}") for n, p in enumerate(self._shown)}


def problems(error: ValidationError) -> str:
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
        for problem in error.errors()[:5]
    )
