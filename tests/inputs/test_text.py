"""Topics from raw text."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import latentia
from latentia import LDA, PLSA, FitWarning, InputError
from latentia.inputs.text import read_texts, tokenize

ENGLISH = [
    "The striker scored a goal and the team won the match.",
    "Our team lost the match: no goal from the striker!",
    "A late GOAL gave the team the match.",
    "The bank raised interest rates as inflation rose.",
    "Inflation fell, so the bank didn't raise interest rates.",
    "Rates and inflation worry the bank.",
]
CHINESE = [
    "我们的球队在比赛中进球了球员很高兴",
    "这场比赛球队的球员没有进球",
    "球员和球队都在准备比赛",
    "银行提高了利率因为经济增长",
    "经济放缓所以银行降低利率",
    "利率影响银行和经济",
]


@pytest.mark.parametrize("kind", [PLSA, LDA])
@pytest.mark.parametrize(
    ("texts", "leaders", "stop_word"), [(ENGLISH, {"team", "bank"}, "the"), (CHINESE, {"球队", "银行"}, "的")]
)
def test_texts_become_topics(kind, texts, leaders, stop_word, capfd):
    model = kind(2, random_state=0).fit(texts)
    assert model.predict(texts).tolist() in ([0, 0, 0, 1, 1, 1], [1, 1, 1, 0, 0, 0])
    assert [len(leaders & dict(words).keys()) for words in model.top_words(4)] == [1, 1]
    assert stop_word not in model.vocabulary_
    assert all(word in model.summary() for word in leaders)
    assert capfd.readouterr() == ("", "")


def test_words_of_mixed_scripts():
    assert list(tokenize("用ＧＰＵ训练模型, in 2024: Café mp3")) == [
        "用",
        "gpu",
        "训练",
        "模型",
        "in",
        "café",
        "mp3",
    ]


@pytest.mark.parametrize(
    "form", [tuple, np.array, pd.Series, pl.Series, lambda texts: pd.DataFrame({"text": texts})]
)
def test_any_column_of_strings_is_texts(form):
    expected = LDA(2, random_state=0).fit(ENGLISH).components_
    assert np.array_equal(LDA(2, random_state=0).fit(form(ENGLISH)).components_, expected)


def test_a_folder_is_read_in_order_in_any_encoding(tmp_path):
    for encoding in ("utf-8", "gb18030", "utf-16"):
        folder = tmp_path / encoding
        (folder / "b").mkdir(parents=True)
        (folder / ".hidden").write_bytes(b"\0\1")
        for name, text in zip(["c.txt", "b/z.txt", "a.txt"], [CHINESE[0], CHINESE[3], ""], strict=True):
            (folder / name).write_bytes(text.encode(encoding))
        assert read_texts(folder) == (["a.txt", "b/z.txt", "c.txt"], ["", CHINESE[3], CHINESE[0]])


def test_unreadable_folders_are_named(tmp_path):
    with pytest.raises(InputError, match="no files in"):
        read_texts(tmp_path)
    (tmp_path / "photo.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)))
    with pytest.raises(InputError, match=r"photo\.png does not look like text"):
        read_texts(tmp_path)
    with pytest.raises(InputError, match="not a folder"):
        read_texts(tmp_path / "photo.png")


@pytest.mark.parametrize("kind", [PLSA, LDA])
def test_empty_documents_keep_their_rows(kind):
    with pytest.warns(FitWarning, match="row 0, 1"):
        model = kind(2, random_state=0).fit(pd.Series([None, "the", *ENGLISH]))
    assert model.empty_documents_.tolist() == [0, 1]
    new = ["", ENGLISH[0], "zebra quagga"]
    with pytest.warns(FitWarning, match="row 0, 2"):
        mixes = model.transform(new)
    np.testing.assert_allclose(mixes[[0, 2]], 0.5)
    assert np.array_equal(mixes[1], model.transform(ENGLISH[:1])[0])
    assert model.is_empty(new).tolist() == [True, False, True]
    assert model.typical_documents(new) == [[1], [1]]


def test_the_vocabulary_is_saved(tmp_path):
    model = LDA(2, stop_words={"the"}, random_state=0).fit(ENGLISH + CHINESE)
    model.save(tmp_path / "model")
    loaded, new = latentia.load(tmp_path / "model"), ["and a new bank", "球队赢得比赛"]
    assert np.array_equal(loaded.transform(new), model.transform(new))
    assert "and" in loaded.vocabulary_


def test_a_loaded_model_asks_for_its_tokenizer(tmp_path):
    model = LDA(range(1, 3), tokenizer=str.split, random_state=0).fit(ENGLISH)
    assert "GOAL" in model.vocabulary_
    model.save(tmp_path / "model")
    loaded, expected = latentia.load(tmp_path / "model"), model.transform(ENGLISH)
    assert loaded.top_words() == model.top_words()
    with pytest.raises(InputError, match=r"'str\.split'.*set_params"):
        loaded.transform(ENGLISH)
    assert np.array_equal(loaded.set_params(tokenizer=str.split).transform(ENGLISH), expected)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).transform(ENGLISH), expected)


def test_bad_texts_are_explained():
    with pytest.raises(InputError, match="vocabulary is empty"):
        LDA(2).fit(["the and", "的", ""])
    with pytest.raises(InputError, match="Row 1 is of type int"):
        LDA(2).fit(["words", 3])
    with pytest.raises(InputError, match="only once"):
        LDA(2).fit(iter(ENGLISH))
    with pytest.raises(InputError, match="unnamed counts"):
        LDA(2).fit(np.eye(3)).transform(ENGLISH)
    with pytest.raises(InputError, match="put it in a list"):
        LDA(2).fit(ENGLISH).transform(ENGLISH[0])
