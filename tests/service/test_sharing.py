"""One owner's slow or stalled requests must leave room for the others'."""

from contextlib import ExitStack

import httpx
import pytest

from genbound_service.sharing import Shares
from tests.cluster import until
from tests.service.callers import ADA, BOB, SLOW_FILE, send

SMALL_FILE = {"file": ("small.csv", b"a,b\n1.5,2.5\n")}


def test_each_further_owner_can_have_half_of_what_is_left():
    shares = Shares(16)
    taken = [sum(shares.take(owner, 1) for _ in range(16)) for owner in "abcde"]
    assert taken == [8, 4, 2, 1, 1]
    assert not shares.take("f", 1)
    shares.give_back("a", 8)
    assert shares.take("f", 8)


@pytest.mark.slow
def test_stalled_large_bodies_take_only_their_owners_room(keyed):
    def request(padding, owner):
        body = b'{"n": 10, "cmi": 1}' + b" " * padding
        return keyed.http.build_request("POST", "/v1/bounds/cmi", content=body, headers=owner)

    def status(padding, owner):
        return keyed.http.send(request(padding, owner)).status_code

    def stall_one_more():
        links.enter_context(send(keyed, request(99_000, ADA), withheld=1))
        return status(99_000, ADA) == 503

    with ExitStack() as links:
        until(stall_one_more)
        assert (status(0, ADA), status(99_000, BOB)) == (200, 200)
    until(lambda: status(99_000, ADA) == 200)


@pytest.mark.slow
def test_slow_uploads_hold_up_no_other_owner_and_stop_when_their_sender_hangs_up(keyed):
    def upload(owner, seconds):
        try:
            answer = keyed.http.post(
                "/v1/datasets", files=SMALL_FILE, headers=owner, timeout=seconds
            )
        except httpx.TimeoutException:
            return "held up"
        return answer.status_code

    assert upload(ADA, 60) == 201
    with ExitStack() as links:
        for _ in range(4):
            slow = keyed.http.build_request("POST", "/v1/datasets", files=SLOW_FILE, headers=ADA)
            links.enter_context(send(keyed, slow))
        until(lambda: upload(ADA, 0.5) == "held up")
        assert upload(BOB, 60) == 201
    assert upload(ADA, 60) == 201
