"""A model as one C99 header. Users' text appears only inside escaped string literals."""

import math
import re
import textwrap

from valuefit.advice.policy import SUPPORT
from valuefit.core.errors import InputError
from valuefit.export import c_code
from valuefit.export.programs import Program, action_labels

_LONGEST_TEXT = 4095

_OPENING = """\
/* A {title} model, exported by valuefit. It is C99, allocates nothing, and needs only libm.
 * Its tables take {tables:,} bytes, and a call keeps {stack:,} bytes of arrays on the stack.
 * Do not compile it with -ffast-math, which removes the checks for NaN. */
#ifndef {NAME}_VALUEFIT_H
#define {NAME}_VALUEFIT_H

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>

#if DBL_MANT_DIG < 53
#error "This model needs 64-bit doubles."
#endif

#define {NAME}_STATE_SIZE {columns}
#define {NAME}_VALUE_COUNT {count}
"""

_OF_STATES = """\
/* Fills values with the state's expected {quantity}, and returns 0. If the model refuses the state, they are NaN
 * and it returns -1. */
static inline int {name}_evaluate(const double *state, double *values)
{{
{body}
    for (long i = 0; i < {NAME}_VALUE_COUNT; i++) values[i] = {values}[i];
    return isnan(values[0]) ? -1 : 0;
}}
"""

_OF_ACTIONS = """\
#define {NAME}_ACTION_COUNT {count}

/* Returns the number of the best allowed action, or -1 if there is none or the model refuses the state.
 * allowed has a flag for each action, or is NULL for all of them. values is NULL, or gets each action's expected
 * {quantity}: infinitely bad if the action is closed, and NaN if the state is refused. */
static inline long {name}_evaluate(const double *state, const unsigned char *allowed, double *values)
{{
{body}
    for (long i = 0; values && i < {NAME}_VALUE_COUNT; i++) values[i] = {values}[i];
    return (long){action}[0];
}}

static inline long {name}_act(const double *state)
{{
    return {name}_evaluate(state, NULL, NULL);
}}
"""

_SUPPORT = """\
enum {{ {kinds} }};

/* How well the log covers this state, as one of those, or -1 if the model refuses the state. */
static inline int {name}_support(const double *state)
{{
{body}
    return (int){support}[0];
}}
"""

_LOOKUP = """\
/* {purpose} */
static inline {kind}{name}(long number)
{{
{table}
    return number >= 0 && number < {count} ? {entry} : {otherwise};
}}
"""

_CODE = """\
/* What to put in the state for a text label in a column, or -1 if the model has not seen that label. */
static inline double {name}_state_code(long column, const char *label)
{{
{tables}
    for (long i = 0; i < {count}; i++) {{
        size_t k = 0;
        while (label[k] && label[k] == labels[i][k]) k++;
        if (columns[i] == column && label[k] == labels[i][k]) return codes[i];
    }}
    return -1;
}}
"""


def identifier(stem: str) -> str:
    """A prefix for C names, from a file's name."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", stem).strip("_").lower()
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def _string(text: str) -> str:
    """UTF-8, with octal escapes for all that could end the string, start a trigraph or look like a comment."""
    content = text.encode(errors="surrogatepass")
    if 0 in content or len(content) > _LONGEST_TEXT:
        raise InputError(
            f"A C string cannot hold the label {text[:40]!r}: it has a NUL, or over {_LONGEST_TEXT} bytes."
        )
    escaped = re.sub(rb"[^A-Za-z0-9 _.,:+=-]", lambda found: b"\\%03o" % found[0][0], content)
    return f'"{escaped.decode()}"'


def _indented(lines: list[str]) -> str:
    return textwrap.indent("\n".join(lines), "    ")


def _texts(name: str, texts: list[str]) -> list[str]:
    return c_code.table("char *const", name, list(map(_string, texts)))


def _text_lookup(name: str, purpose: str, texts: list[str]) -> str:
    fields = {"kind": "const char *", "entry": "texts[number]", "otherwise": "NULL", "count": len(texts)}
    return _LOOKUP.format(name=name, purpose=purpose, table=_indented(_texts("texts", texts)), **fields)


def _action_functions(program: Program, name: str) -> list[str]:
    assert program.actions is not None
    labels = action_labels(program.actions)
    pieces = [_text_lookup(f"{name}_action_label", "An action's label, as text.", list(map(str, labels.tolist())))]
    if labels.dtype != object:
        fields = {
            "name": f"{name}_action_value",
            "purpose": f"An action as the {labels[0].size} number(s) that the environment takes.",
            "table": _indented(c_code.numbers("numbers", labels.astype(float))),
            "entry": f"numbers + number * {labels[0].size}",
        }
        pieces.append(_LOOKUP.format(kind="const double *", otherwise="NULL", count=len(labels), **fields))
    return pieces


def header(program: Program, name: str) -> str:
    names = {"name": name, "NAME": name.upper(), "quantity": "cost" if program.costs else "reward"}
    body = c_code.Body({key: node for key, node in program.outputs.items() if key != "support"})
    facts = names | body.results | {"count": math.prod(program.value_shape), "columns": program.states.dimension}
    pieces = [
        _OPENING.format(
            title=re.sub(r"\W", "", program.title, flags=re.A), tables=body.tables, stack=body.stack, **facts
        ),
        (_OF_STATES if program.actions is None else _OF_ACTIONS).format(body=body.text(), **facts),
    ]
    if program.actions is not None:
        pieces += _action_functions(program, name)
    if "support" in program.outputs:
        support = c_code.Body({"support": program.outputs["support"]})
        kinds = ", ".join(f"{name}_{kind}".upper() for kind in SUPPORT)
        pieces.append(_SUPPORT.format(body=support.text(), kinds=kinds, **names, **support.results))
    if program.states.names:
        pieces.append(_text_lookup(f"{name}_state_name", "The name of a column of the state.", program.states.names))
    if program.texts:
        rows = [(str(j), str(code), text) for j, texts in program.texts.items() for code, text in enumerate(texts)]
        columns, codes, labels = map(list, zip(*rows, strict=True))
        tables = c_code.table("int32_t", "columns", columns) + c_code.table("int32_t", "codes", codes)
        pieces.append(_CODE.format(tables=_indented(tables + _texts("labels", labels)), count=len(rows), **names))
    return "\n".join([*pieces, "#endif\n"])
