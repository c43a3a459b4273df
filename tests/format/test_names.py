import pytest

from sparksummary.format.names import is_event_file, next_event_file_name

pytestmark = pytest.mark.compat

NOW = 1_700_000_000


def test_the_first_name_has_tensorflows_form():
    name = next_event_file_name(["zzz.txt"], NOW + 0.5, ".v2")
    assert name.startswith("events.out.tfevents.1700000000.")
    assert name.endswith(".v2")


def test_equal_calls_give_different_names():
    assert len({next_event_file_name([], NOW) for _ in range(100)}) == 100


@pytest.mark.parametrize(
    "last",
    [
        pytest.param("events.out.tfevents.1600000000.host", id="older"),
        pytest.param("events.out.tfevents.1700000000.zzzz", id="same-second"),
        pytest.param("events.out.tfevents.9999999999.host", id="clock-ahead"),
        pytest.param("events.out.tfevents.9", id="short-time"),
        pytest.param("events.out.tfevents.1700000000.~9999999999.x", id="sequence-used-up"),
        pytest.param("z.tfevents", id="other-prefix"),
        pytest.param("tfevents~~", id="tildes"),
        pytest.param("損失.tfevents.é", id="non-ascii"),
        pytest.param("z" * 200 + "tfevents", id="long"),
    ],
)
def test_names_keep_sorting_last_and_stay_short(last):
    for _ in range(120):
        name = next_event_file_name([last], NOW)
        assert name.encode() > last.encode()
        assert is_event_file(name)
        assert len(name.encode()) < 200
        last = name


@pytest.mark.parametrize("suffix", ["/../x", "a\\b", "\0"])
def test_a_suffix_cannot_leave_the_directory(suffix):
    with pytest.raises(ValueError, match="suffix"):
        next_event_file_name([], NOW, suffix)
