"""The moving average of a network's weights."""

import pytest

from zhner.models.averaging import WeightAverage


def test_weight_average_weighs_later_updates_more(make_network):
    network = make_network("bilstm-crf", averaging=0.5)
    average = WeightAverage(network)
    for update_count, value in enumerate((6.0, 12.0, 30.0), 1):
        network.head.output.bias.data.fill_(value)
        average.update(update_count)
    # At 0.5, an update's share is proportional to its number.
    assert average.get_network().head.output.bias[0].item() == pytest.approx((6 + 2 * 12 + 3 * 30) / 6)
    assert network.head.output.bias[0].item() == 30


def test_weight_average_keeps_no_copy_when_it_is_off(make_network):
    network = make_network("bilstm-crf", averaging=0)
    average = WeightAverage(network)
    average.update(1)
    assert average.get_network() is network and not average.get_state()
