uint8 IDLE=0
uint8 NAVIGATING=1
uint8 ARRIVED=2
uint8 FAILED=3
uint8 CANCELED=4

# Error codes.
uint16 NONE=0
uint16 BAD_TARGET=1
uint16 NOT_FOUND=2
uint16 STEP_LIMIT=3
uint16 STUCK=4
uint16 LOST=5
uint16 CAMERA_SILENT=6
uint16 CAMERA_FROZEN=7
uint16 BAD_CAMERA=8
uint16 BASE_SILENT=9
uint16 MOTION_REJECTED=10
uint16 MOTION_ABORTED=11
uint16 REPLACED=12
uint16 INTERNAL=13

std_msgs/Header header
uint8 state
uint16 error_code
string message
# Incremented for each accepted target, so that a client can match a status to its request.
uint32 target_id
uint32 steps
# The remaining path length in meters: the planner's cost-to-go, or a lattice critic's estimate. NaN if unknown.
float32 estimated_distance
