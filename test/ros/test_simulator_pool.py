from collections import Counter

import pytest

from nav_rl_ros.core.errors import SceneError
from nav_rl_ros.ros.simulator_pool import SimulatorPool


def make_pool(episode_count, **simulator_counts):
    pool = SimulatorPool(episode_count, log=lambda _: None)
    for name, count in simulator_counts.items():
        pool.register_bridge(name, [f"{name}/sim{index}/" for index in range(count)])
    return pool


def count_episodes_by_bridge(pool):
    return Counter(slot.bridge_name for slot in pool.slots)


def test_register_bridge_rebalances_and_keeps_other_assignments():
    pool = make_pool(6, a=8)
    previous_slots = pool.slots
    pool.register_bridge("b", [f"b/sim{index}/" for index in range(8)])
    assert count_episodes_by_bridge(pool) == {"a": 3, "b": 3}
    assert all(
        new is old for old, new in zip(previous_slots, pool.slots, strict=True) if new.bridge_name == "a"
    )


def test_pool_shares_simulators_only_when_episodes_outnumber_them():
    assert len(set(make_pool(4, a=1, b=5).slots)) == 4
    assert list(Counter(make_pool(6, a=1, b=2).slots).values()) == [2, 2, 2]


def test_stale_bridge_can_register_again():
    pool = make_pool(2, a=2)
    old_slot = pool.slots[0]
    pool.remove_stale_bridges(60)
    assert old_slot.is_available
    pool.remove_stale_bridges(0)
    assert not (pool.slots or old_slot.is_available)
    pool.report_failure(old_slot, SceneError("disconnected"))
    pool.register_bridge("a", ["a/"])
    assert count_episodes_by_bridge(pool) == {"a": 2}


def test_report_failure_rejects_bridge_or_raises_for_last_bridge():
    pool = make_pool(2, a=1, b=1)
    pool.report_failure(pool.slots[0], SceneError("no such file"))
    pool.register_bridge("a", ["a/"])
    assert count_episodes_by_bridge(pool) == {"b": 2}
    with pytest.raises(SceneError, match="no such file"):
        pool.report_failure(pool.slots[0], SceneError("no such file"))
