"""The addresses that are made up for names."""

from sbx.egress.dns_history import MAX_ADDRESSES, DnsHistory
from sbx.egress.stand_ins import STAND_INS, stand_in_for


def test_no_two_names_share_a_stand_in_and_each_keeps_its_own():
    history, given = DnsHistory(), {}
    for name in (f"host{number}.test" for number in range(2000)):
        given[name] = stand_in_for(history, "box", name)
        history.remember("box", name, [given[name]])
    assert len(set(given.values())) == len(given)
    assert {name: stand_in_for(history, "box", name) for name in given} == given
    assert STAND_INS.num_addresses > MAX_ADDRESSES
