# One discrete motion. At most one command is active at a time; STOP always preempts it.
uint8 STOP=0
uint8 MOVE_AHEAD=1
uint8 MOVE_BACK=2
uint8 MOVE_LEFT=3
uint8 MOVE_RIGHT=4
uint8 ROTATE_LEFT=5
uint8 ROTATE_RIGHT=6
uint8 LOOK_UP=7
uint8 LOOK_DOWN=8

# Stamp with the base's clock, or leave zero. A repeated id and stamp is a retransmission.
std_msgs/Header header
uint32 id
uint8 action
# Distance in meters or angle in radians; positive.
float32 amount
