"""The page at /docs, drawn from the OpenAPI schema. It has no script, and loads nothing."""

from html import escape
from typing import Any

HEADERS = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
_STYLE = (
    "body{font:16px/1.5 system-ui;max-width:60em;margin:2em auto;padding:0 1em}"
    "table{border-collapse:collapse;width:100%}"
    "td,th{border-top:1px solid #ccc;padding:.3em .6em;text-align:left}"
)
_LIMITS = {
    "minimum": "from {:,.0f}",
    "maximum": "to {:,.0f}",
    "maxLength": "up to {:,} characters",
    "maxItems": "up to {:,} items",
    "maxProperties": "up to {:,} entries",
}


def manual(schema: dict[str, Any]) -> str:
    info = schema["info"]
    parts = [
        f"<!doctype html><html lang=en><meta charset=utf-8><title>{escape(info['title'])}</title>",
        f"<style>{_STYLE}</style><h1>{escape(info['title'])}</h1><p>{escape(info['description'])}</p>",
        "<p>The same as <a href=openapi.json>OpenAPI</a>.</p>",
    ]
    for path, methods in schema["paths"].items():
        for method, call in methods.items():
            parts.append(f"<h2>{method.upper()} {path}</h2><p>{escape(call.get('description', ''))}</p>")
            if "requestBody" in call:
                parts.append(f"<p>Body: {_body(call['requestBody'])}</p>")
            rows = [(code, _body(r), escape(r["description"])) for code, r in call["responses"].items()]
            parts.append(_table(("Status", "Body", "Meaning"), rows))
    for name, kind in schema["components"]["schemas"].items():
        parts.append(f"<h3 id={name}>{name}</h3><p>{escape(kind.get('description', ''))}</p>")
        rows = [
            (
                field + " (required)" * (field in kind.get("required", ())),
                _type(about),
                escape(about.get("description", "")),
            )
            for field, about in kind["properties"].items()
        ]
        parts.append(_table(("Field", "Type", "Meaning"), rows))
    return "\n".join(parts)


def _table(head: tuple[str, ...], rows: list[tuple[str, str, str]]) -> str:
    return f"<table><tr><th>{'<th>'.join(head)}{''.join('<tr><td>' + '<td>'.join(r) for r in rows)}</table>"


def _body(message: dict[str, Any]) -> str:
    return _type(message["content"]["application/json"]["schema"])


def _type(kind: dict[str, Any]) -> str:
    if name := kind.get("$ref", "").rpartition("/")[2]:
        return f"<a href=#{name}>{name}</a>"
    if "anyOf" in kind:
        return " or ".join(map(_type, kind["anyOf"]))
    words = kind.get("type", "any")
    if limits := [text.format(kind[key]) for key, text in _LIMITS.items() if abs(kind.get(key, 1e9)) < 1e9]:
        words += f" ({' '.join(limits)})"
    inner = kind.get("items") or kind.get("additionalProperties")
    return f"{words} of {_type(inner)}" if isinstance(inner, dict) else words
