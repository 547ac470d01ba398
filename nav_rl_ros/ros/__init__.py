"""Message conversions, QoS profiles, and the Robot and Environment implementations that use ROS topics."""
