"""Bytes become the text that was saved, however short it is and wherever its accents are."""

import codecs
import io

import pytest

from trainnet.common.text import WINDOWS_1252, decode, find_encoding

WESTERN = ["é", "café", "°C", "µ", "€", "ß", "m²", "“x”", "ÄÖÜ", "Ã"]
LAYOUTS = {
    "short": "a,{}\n1,2\n",
    "last byte": "a,b\n1,{}",
    "every row": "x;y\r\n" + "1,5;{}\r\n" * 50,
    "late": "x,y\n" + "1.5,2\n" * 50_000 + "3,{}\n",
    "end of a block": "1" * ((1 << 17) - 1) + "{}\n",
    "declared wrongly": "# coding: latin-1\nname: {}\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_unicode_gives_the_saved_text(encoding, layout):
    for word in ["", *WESTERN, "東京", "Привет", "😀"]:
        text = LAYOUTS[layout].replace("{}", word)
        assert decode(text.encode(encoding))[0] == text


@pytest.mark.parametrize("layout", LAYOUTS)
def test_windows_1252_is_never_taken_for_unicode(layout):
    for word in WESTERN:
        content = LAYOUTS[layout].replace("{}", word).encode(WINDOWS_1252)
        assert find_encoding(io.BytesIO(content), WINDOWS_1252) == WINDOWS_1252, word


def test_a_big_endian_mark_is_followed():
    assert decode(codecs.BOM_UTF16_BE + "é\n".encode("utf-16-be")) == ("é\n", "utf-16")


def test_a_stated_encoding_is_used_and_reported():
    assert decode("東京".encode("shift_jis"), "shift_jis") == ("東京", "shift_jis")


def test_bytes_that_are_not_text_are_refused():
    with pytest.raises(UnicodeDecodeError):
        decode(bytes(range(256)))
