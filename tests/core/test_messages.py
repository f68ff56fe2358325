import json

import numpy

from lilith.core.messages import json_bytes


def test_text_is_utf8_and_numbers_keep_their_digits():
    assert json_bytes({"é": [10**30, None]}).decode() == f'{{"é":[{10**30},null]}}'


def test_half_a_surrogate_pair_becomes_a_question_mark():
    assert json.loads(json_bytes(["é\ud800"])) == ["é?"]


def test_subclasses_of_text_and_numbers():
    assert json_bytes([numpy.str_("a"), numpy.float64(0.5)]) == b'["a",0.5]'
