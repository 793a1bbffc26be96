import numpy as np
import pandas as pd
import pytest
from support import CLEAN

from latentia.core.errors import FitWarning, InputError
from latentia.tables import decode


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *[
            ("城市,人口\n北京,2189\n上海,2487\n", name)
            for name in ("utf-8", "utf-8-sig", "utf-16", "gb18030")
        ],
        ("name,price\nJosé,£3\nZoë,€4\n", "cp1252"),
        ("a,b\n" + "1,2\n" * 100_000 + "é,3\n", "utf-8"),
    ],
    ids=lambda value: ascii(value[:9]),
)
def test_encodings_are_detected(text, encoding):
    assert decode(text.encode(encoding), "a.txt", None) == text


def test_a_named_encoding_is_used_or_refused():
    assert decode("Привет".encode("cp1251"), "a.txt", "cp1251") == "Привет"
    for encoding in ("utf-8", "klingon"):
        with pytest.raises(InputError, match=rf"a\.txt.*{encoding}"):
            decode(b"caf\xe9", "a.txt", encoding)


@pytest.mark.parametrize("where", ["header", "column"])
@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1250", ["Łódź", "Gdańsk", "Wrocław"]),
        ("cp1250", ["výška", "věk"]),
        ("cp1251", ["да", "нет"]),
        ("cp1252", ["Málaga", "Coruña"]),
        ("cp1252", ["°C", "m²"]),
        ("cp1252", ["£", "Århus"]),
        ("cp1253", ["Αθήνα", "Πάτρα"]),
        ("big5", ["年齡", "收入"]),
        ("gb18030", ["男", "女"]),
        ("cp949", ["남자", "여자"]),
        ("cp932", ["はい", "いいえ"]),
    ],
)
def test_a_few_words_among_many_numbers_tell_the_code_page(encoding, words, where):
    numbers = np.random.default_rng(0).normal(size=(300, len(words))).round(2)
    frame = pd.DataFrame(numbers, columns=words if where == "header" else None)
    text = (frame if where == "header" else frame.assign(word=np.resize(words, 300))).to_csv(index=False)
    with pytest.warns(FitWarning, match=f"Guessed that a.csv is in the encoding {encoding}.*{words[0]}"):
        assert decode(text.encode(encoding), "a.csv", None) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.filterwarnings("error")
def test_unicode_is_no_guess(encoding):
    for text in (CLEAN * 5, CLEAN * 5 + "Zoë,1,2\n"):
        assert decode(text.encode(encoding), "a.csv", None) == text
