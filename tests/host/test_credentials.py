import pytest
from run_cli import report

from portwright import Access, Failure, Output, explain_install
from portwright.host.credentials import redact
from portwright.host.log import Log
from portwright.workflows.shared.context import open_context

HIDDEN = [
    ("https://me:hunter2@a.invalid/simple", "https://****@a.invalid/simple"),
    ("https://hunter2@a.invalid/simple", "https://****@a.invalid/simple"),
    ("https://:hunter2@a.invalid", "https://****@a.invalid"),
    ("https://me@b.invalid:hunter2@a.invalid/x", "https://****@a.invalid/x"),
    ("https://me:h/u#n@ter2@a.invalid/x", "https://****@a.invalid/x"),
    ("https://me:hunter%402@a.invalid:8/x", "https://****@a.invalid:8/x"),
    ("next=https%3A%2F%2Fme%3Ahunter2%40a.invalid", "next=https%3A%2F%2F****%40a.invalid"),
    (
        r'{"a":"https:\/\/hunter2@a.invalid","b":"x@y"}',
        r'{"a":"https:\/\/****@a.invalid","b":"x@y"}',
    ),
    ("no file https:/hunter2@a.invalid/x", "no file https:/****@a.invalid/x"),
    ("http://a:hunter2@b,socks5://c:hunter2@d", "http://****@b,socks5://****@d"),
    ("cut off: https://me:hunter2", "cut off: https://****"),
    ("HTTP_PROXY=me:hunter2@proxy:3128", "HTTP_PROXY=****@proxy:3128"),
    ("{'P': 'me:hunter2@a.invalid'}", "{'P': '****@a.invalid'}"),
    ("file:///x/me%3Ahunter2%40host/simple", "file:///x/****%40host/simple"),
    ("https://a.invalid/t/hunter2/channel", "https://a.invalid/t/****/channel"),
    ("(see https://a.invalid/f?sig=hunter2&a=b).", "(see https://a.invalid/f?****)."),
]
ORDINARY = r"""
a.c:12:5: error: expected ';' [-Wfoo] 50% done
lld-link: error: undefined symbol: ?run@Job@@QEAAXXZ, _WinMain@16, libc.so.6:memcpy@GLIBC_2.14
x.o:foo@plt std::vector@a.b C:\Users\me@corp.org\a.c:3: /home/me@corp.org/a.c:3:1: @C:/a.rsp
git+https://a.invalid:8443/r.git@v1 ssh://git@a.invalid/r git@a.invalid:me/r.git mailto:me@a.org
http://localhost:8000 http://[::1]:80/x https://a.invalid/@scope/x https://a.invalid/bug.cgi?id=12
image:tag@sha256:0123456789abcdef npm:left-pad@1.3.0 file:///C:/x/a@b AUTHORS:3:me@a.org
"""


@pytest.mark.parametrize(("text", "shown"), HIDDEN)
def test_secrets_are_hidden(text, shown):
    assert redact(text) == redact(shown) == shown


def test_ordinary_output_is_left_alone():
    assert redact(ORDINARY) == ORDINARY


@pytest.mark.parametrize("part", ["://a:1", "://a/", "a:", "a@", "@a.", "a", "%3A", "://?"])
def test_a_long_word_is_no_trouble(part):
    """A pattern that took quadratic time would not come to an end here."""
    text = "://" + part * 100_000
    assert redact(f"{text} https://me:hunter2@a").endswith(" https://****@a")


@pytest.mark.parametrize("size", [1, 7, 10**6])
def test_a_log_hides_secrets_in_chunks_of_any_size(size):
    data = ("é\n".join(f"{text} " for text, _ in HIDDEN) + ORDINARY + "a.c:1").encode()
    expected = "é\n".join(f"{shown} " for _, shown in HIDDEN) + ORDINARY + "a.c:1"
    events = []
    with open_context(None, events.append) as context:
        log = Log(context, "demo")
        for start in range(0, len(data), size):
            log.write(data[start : start + size])
        assert log.path.read_text() == log.tail == expected
        log.flush()
    shown = "".join(event.text for event in events)
    assert "hunter" not in shown and shown.endswith(ORDINARY + "a.c:1")


def test_progress_marks_are_passed_on_at_once():
    events = []
    with open_context(None, events.append) as context:
        log = Log(context, "demo")
        for data in (b"test_a.py .", b".", b"F"):
            log.write(data)
    assert events == [Output("test_a.py ."), Output("."), Output("F")]


@pytest.mark.parametrize("login", ["me:hunter2", "hunter2", "me:a/hunter2", "//me:a hunter2"])
def test_an_index_with_no_scheme(login):
    with pytest.raises(Failure) as caught:
        explain_install("demo", access=Access(index_url=f"{login}@a.invalid/simple"))
    assert caught.value.finding.message == "****@a.invalid/simple is neither a folder nor a URL."


@pytest.mark.parametrize("command", ["audit", "test", "explain", "cache", "build --target"])
@pytest.mark.slow
def test_an_argument_in_the_wrong_place(command):
    answer = report(*command.split(), "https://me:hunter2@a.invalid/a.whl")
    assert answer["exit"] == 2 and "hunter2" not in str(answer)
