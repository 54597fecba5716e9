import copy

import pytest

import motorcade
from motorcade.errors import InputError
from motorcade.services import load_services


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import json\njson.loads('{')", r"JSONDecodeError.*mine.py:2\)"),
        ("raise SystemExit('usage')", "SystemExit: usage"),
        ("import motorcade\n@motorcade.service('f')\ndef f(x): ...", r"service\(name='f'\)"),
    ],
)
def test_a_service_that_does_not_load_is_named_with_its_line(tmp_path, source, words):
    (tmp_path / "mine.py").write_text(source)
    with pytest.raises(InputError, match=words):
        load_services([f"{tmp_path}/mine.py"])


def test_a_tasks_error_can_be_copied_to_another_process():
    error = copy.copy(motorcade.ServiceError("on car: no", "raised", "car"))  # as pickle does
    assert (type(error), str(error)) == (motorcade.ServiceError, "on car: no")
    assert (error.reason, error.server) == ("raised", "car")
