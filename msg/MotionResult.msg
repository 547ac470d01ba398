# The result of the MotionCommand with the same id.
uint8 DONE=0
uint8 BLOCKED=1
uint8 REJECTED=2
uint8 ABORTED=3

# The stamp is the time at which the motion ended.
std_msgs/Header header
uint32 id
uint8 outcome
# The reason for an outcome other than DONE.
string message
