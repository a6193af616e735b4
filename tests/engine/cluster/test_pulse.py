from concurrent.futures import Future
from types import SimpleNamespace

from engine.cluster import member


def test_only_a_long_silence_stops_the_pulse(monkeypatch):
    clock, questions = SimpleNamespace(now=0), []
    monkeypatch.setattr(member, "time", SimpleNamespace(monotonic=lambda: clock.now))
    pulse = member.Pulse(SimpleNamespace(read_news=lambda: questions.append(Future()) or questions[-1]))
    clock.now = 500
    questions[0].set_result(None)
    assert not pulse.has_stopped()
    clock.now = 550
    assert not pulse.has_stopped()
    clock.now = 570
    assert pulse.has_stopped()
