"""Relaying the streams of a child process."""

import os
import threading

from portwright.host.process import relay, spawn


def test_a_file_that_gets_the_number_of_a_relayed_input_is_not_read():
    (number, idle), (unrelated, writer) = os.pipe(), os.pipe()
    os.write(writer, b"the next call")
    os.close(writer)
    before = set(threading.enumerate())
    with spawn(["sleep", "0.03"]) as process:
        assert relay(process, print, print, stdin=number) == 0
    os.dup2(unrelated, number)  # as when one connection is closed and another is accepted
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert os.read(number, 100) == b"the next call"
    for descriptor in (number, idle, unrelated):
        os.close(descriptor)
