import pytest

from workbench.formats.reports.diagnostics import Diagnostic, with_source_line


@pytest.mark.parametrize(
    ("source", "hint"),
    [
        ("\nint x = 1 \u2212 2;", "Column 11 holds U+2212 (minus sign)"),
        ("\nint \u00e9 = 1 \u2212 2;", "Column 11 holds U+2212 (minus sign)"),
        ('\nprintf("a\u201d);', "Column 10 holds U+201D (right double quotation mark)"),
        ('\nprintf("\u2212", y); // \u2212', None),
        ("/* a comment\n\u2014 of two lines */ int x = y;", None),
    ],
)
def test_a_pasted_character_is_named_only_where_it_is_code(source, hint):
    detail = with_source_line(Diagnostic("error", "expected a ;", "k.cu", 2), source).detail
    assert detail == ((f"{hint}. Retype it in ASCII.",) if hint else ())
