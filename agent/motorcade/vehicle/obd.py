"""The vehicle's speed over OBD-II (SAE J1979 on ISO 15765-4): service 01, PID 0D."""

from motorcade.vehicle.quantities import KMH_MPS

REPLIES = ((0x7E8, 0x7F8, False), (0x18DAF100, 0x1FFFFF00, True))  # id, mask, 29 bits
REQUEST_ID = 0x7DF
EXTENDED_REQUEST_ID = 0x18DB33F1
SPEED_REQUEST = bytes([2, 0x01, 0x0D, 0x55, 0x55, 0x55, 0x55, 0x55])

_CURRENT_DATA_REPLY = 0x41
_SPEED_PID = 0x0D
# A scan tool may ask for several PIDs at once. These can stand before the speed in one frame.
_PID_BYTES = {
    **dict.fromkeys((0x04, 0x05, 0x0A, 0x0B, 0x0E, 0x0F, 0x11, 0x2F, 0x33, 0x46, 0x49), 1),
    **dict.fromkeys((0x0C, 0x10, 0x1F, 0x21, 0x31, 0x42, 0x43, 0x44, 0x5E), 2),
}


def speed_mps(data: bytearray) -> float | None:
    """The speed in a single-frame reply, if it holds one."""
    if len(data) < 4 or data[0] >= len(data) or data[1] != _CURRENT_DATA_REPLY:
        return None
    place = 2
    while place < data[0]:
        if data[place] == _SPEED_PID:
            return data[place + 1] * KMH_MPS
        place += 1 + _PID_BYTES.get(data[place], len(data))
    return None
