from std_msgs.msg import UInt32
from support import wait_until

from nav_rl_ros.ros.pausable_group import PausableCallbackGroup
from nav_rl_ros.ros.qos import SENSOR


def test_group_delivers_only_latest_message_per_poll_until_resumed(node):
    group, received = PausableCallbackGroup(node), []
    node.create_subscription(
        UInt32, "count", lambda message: received.append(message.data), SENSOR, callback_group=group
    )
    (poll_timer,) = node.timers
    publisher = node.create_publisher(UInt32, "count", SENSOR)
    wait_until(publisher.get_subscription_count)
    poll_timer.cancel()

    def publish_value(value):
        publisher.publish(UInt32(data=value))
        wait_until(node.executor.create_task(lambda: None).done)

    group.set_paused(True)
    wait_until(node.executor.create_task(lambda: None).done)
    for value in range(5):
        publish_value(value)
    assert not received
    poll_timer.reset()
    assert wait_until(lambda: received) == [4]
    poll_timer.cancel()
    group.set_paused(False)
    publish_value(5)
    wait_until(lambda: received == [4, 5])
