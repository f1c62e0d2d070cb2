"""Text that the console can show."""

import codecs
import sys

_SPELLED = {
    **{"σ": "sigma", "λ": "lambda", "θ": "theta", "ν": "nu", "τ": "tau", "χ": "chi", "ω": "w"},
    **{"\u0302": "-hat", "\u0304": "bar", "²": "^2", "×": "x", "·": "*", "−": "-", "√": "sqrt"},
    **{"ρ": "rho", "μ": "mu", "±": "+/-", "≥": ">=", "≤": "<=", "…": "...", "₁": "1", "₂": "2"},
}


def encodable(text: str) -> str:
    """Spell out, or escape, each character that the encoding of stdout lacks."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if codecs.lookup(encoding).name != "utf-8":
        text = "".join(c if c.encode(encoding, "ignore") else _SPELLED.get(c, c) for c in text)
    return text.encode(encoding, "backslashreplace").decode(encoding)
