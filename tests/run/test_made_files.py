from tests.support.scripts import run, use


def made(code, **options):
    script = [use("run_python", code=code), "Done."]
    result, _ = run(script, builtin_tools=["run_python"], **options)
    return [path.name for path in result.files]


def test_a_renamed_or_changed_attachment_was_made_and_an_untouched_one_was_not():
    code = "import os; os.rename('a.txt', 'first.txt'); open('b.txt', 'a').write('!')"
    files = {"a.txt": "one", "b.txt": "two", "c.txt": "three"}
    assert made(code, files=files) == ["b.txt", "first.txt"]


def test_an_attachment_from_earlier_in_the_thread_was_not_made():
    assert made("1", files={"a.txt": "one"}, thread="t") == []
    assert made("import os; os.utime('a.txt'); open('b.txt', 'w')", thread="t") == ["b.txt"]
