<?xml version="1.0"?>
<package format="3">
  <name>tf2_msgs</name>
  <version>0.0.0</version>
  <description>TFMessage alone, for the tests of nav_rl_ros on the ROS wheels.</description>
  <maintainer email="maintainers@nav-rl-ros.example">nav_rl_ros maintainers</maintainer>
  <license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
</package>
