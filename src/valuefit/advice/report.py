"""One self-contained HTML page. It runs no script and fetches nothing, and users' text is escaped where it enters."""

import base64
import math
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from valuefit.advice import describing, pictures
from valuefit.core import files
from valuefit.evaluation.logged import ASSUMPTION

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff; max-width: 52rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere }
h2 { margin-top: 2rem; font-size: 1.2rem }
img { max-width: 100%; margin: 1rem 0 }
.table { overflow: auto; max-height: 32rem; overflow-wrap: normal }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .3rem .6rem; border-bottom: 1px solid #ddd; white-space: pre-wrap }
th { position: sticky; top: 0; background: #f4f4f4 }
.verdict { padding: .8rem 1rem; border-left: .4rem solid #b58900; background: #fdf6e3 }
.better { border-color: #2b7a3d; background: #eaf6ec }
.worse { border-color: #b3261e; background: #fbeceb }
"""


def write_advice(advice: Any, path: files.PathLike) -> None:
    policy, found = advice.policy, advice.comparison
    figures = {name: each for name, each in (found.figures() | found.checks()).items() if math.isfinite(each.estimate)}
    rows = [
        (name, f"{each.estimate:.5g}", each.note if each.low is None else f"{each.low:.5g} to {each.high:.5g}")
        for name, each in figures.items()
    ]
    rules, total = describing.rules(policy, describing.MOST_RULES)
    listed = [
        (each.when, each.action, each.usual, f"{each.rows:,}", f"{each.taken:,}", "thin" if each.thin else "supported")
        for each in rules
    ]
    trials = [
        (f"{each.candidate}{' (chosen)' * (each.candidate is advice.chosen)}", f"{each.lead:.3g}", f"{each.error:.2g}")
        for each in advice.trials
        if math.isfinite(each.lead)
    ]
    totals = [f"{count:,}" for count in policy.counts_[-1]]
    body = [
        _verdict(advice.verdict, found.reason),
        _text(f"Discounted at {policy.discount_:g}, from the log's first states."),
        _table(("", "Estimate", "95% interval"), rows),
        _picture(pictures.intervals(dict(list(found.figures().items())[:2])), "The policy beside current practice"),
        *map(_text, (*found.notes, ASSUMPTION)),
        "<h2>Policy</h2>",
        _picture(pictures.policy_picture(policy), "The policy's action across the logged states"),
        _table(("When", policy.action_name_, "Usual in the log", "Rows", "Did so", "Support"), listed),
        _text(describing.caption(policy, len(rules), total)),
        "<h2>Coverage</h2>",
        _text(advice.counts or ""),
        _text(describing.coverage_text(policy)),
        _table((policy.action_name_, "Logged rows"), zip(policy.actions_.values, totals, strict=True)),
        "<h2>How it was chosen</h2>",
        _text(f"{advice.method} The first stands unless another leads it by two standard errors in cross-validation."),
        _table(("Candidate", "Lead", "Standard error"), trials),
    ]
    _write("A policy from the log", body, path)


def write_forecast(forecast: Any, path: files.PathLike) -> None:
    first, (headings, *rows) = forecast.scores[0], forecast.table()
    reason = (
        f"For {first.signal} at discount {first.discount:g}, the RMSE on later rows is {first.rmse:.4g}, "
        f'against {first.same_as_now:.4g} for "same as now". {first.gain.note}'
    )
    body = [
        _verdict(first.verdict, reason),
        _table(headings, rows),
        _picture(pictures.forecasts(forecast.later, first.signal), "Forecasts beside what followed"),
        *map(_text, (*forecast.notes, forecast.counts or "")),
    ]
    _write("Forecasts from the log", body, path)


def _text(words: Any) -> str:
    return f"<p>{escape(str(words))}</p>" if words else ""


def _verdict(verdict: str, reason: str) -> str:
    return f'<p class="verdict {verdict.replace(" ", "-")}"><strong>Verdict: {verdict}.</strong> {escape(reason)}</p>'


def _table(headings: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    body = "\n".join(line("td", row) for row in rows)
    return body and f'<div class="table"><table>{line("th", headings)}\n{body}</table></div>'


def _picture(png: bytes | None, about: str) -> str:
    return (
        ""
        if png is None
        else f'<img alt="{escape(about)}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
    )


def _write(title: str, body: list[str], path: files.PathLike) -> None:
    page = [
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; """
        """style-src 'unsafe-inline'">""",
        f"<title>{title}</title><style>{_STYLE}</style></head><body><h1>{title}</h1>",
        *filter(None, body),
        "</body></html>\n",
    ]
    with files.replacing(path) as file:
        file.write("\n".join(page).encode(errors="replace"))
