import time

from fscil_plugins._common.progress import progress


def test_a_redirected_log_gets_the_time_left_twice_a_minute(log, monkeypatch):
    seconds = 0
    monkeypatch.setattr(time, "monotonic", lambda: seconds)
    with progress("Encoding", 10) as advance:
        for _ in range(10):
            seconds += 10
            advance(1)
    assert [line.strip() for line in log] == [
        "Encoding: 30% done, 0:01:10 left",
        "Encoding: 60% done, 0:00:40 left",
        "Encoding: 90% done, 0:00:10 left",
    ]
