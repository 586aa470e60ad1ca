"""TensorFlow's own arena, on a GPU of the stand-in driver.

TensorFlow cannot start on that driver. So this gives the real BFCAllocator what a GPU device would:
a sub-allocator that takes its regions from CUDA.
"""

import ctypes
from ctypes import CFUNCTYPE, POINTER, byref, c_bool, c_int, c_size_t, c_void_p
from pathlib import Path

import device
import tensorflow

CONSTRUCT = (
    "_ZN3tsl12BFCAllocatorC1ESt10unique_ptrINS_12SubAllocatorESt14default_deleteIS2_EEmRKNSt7__cxx11"
    "12basic_stringIcSt11char_traitsIcESaIcEEERKNS0_7OptionsE"
)
ON_DEVICE = 1
ALIGNMENT = 256  # CUDA's own, which the stand-in does not keep.

device.cuda.stand_in_give_room()  # So that it knows an address inside a block.
library = ctypes.CDLL(str(Path(tensorflow.__file__).with_name("libtensorflow_framework.so.2")))
program = ctypes.CDLL(None)  # As TensorFlow's own calls are bound.
allocate = program._ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE
allocate.restype = c_void_p


def take_region(_self, _alignment, size, received):
    received[0] = size
    return -(-device.alloc((size + ALIGNMENT) / device.MIB).value // ALIGNMENT) * ALIGNMENT


METHODS = [
    CFUNCTYPE(c_void_p, c_void_p, c_size_t, c_size_t, POINTER(c_size_t))(take_region),
    CFUNCTYPE(None)(lambda: None),  # Free, which an arena that lives on never calls.
    CFUNCTYPE(c_bool)(lambda: False),  # SupportsCoalescing
    CFUNCTYPE(c_int)(lambda: ON_DEVICE),
]


class Arena:
    def __init__(self, mib):
        self._table = (c_void_p * 6)(0, 0, *(ctypes.cast(each, c_void_p) for each in METHODS))
        self._source = (c_void_p * 16)(ctypes.addressof(self._table))
        self._self = ctypes.create_string_buffer(1 << 16)
        name = (c_size_t * 4)()
        name[0] = ctypes.addressof(name) + 16  # An empty std::string.
        owned, options = c_void_p(ctypes.addressof(self._source)), (c_size_t * 8)()  # No growth.
        library[CONSTRUCT](self._self, byref(owned), c_size_t(mib << 20), name, options)

    def take(self, mib, *, is_needed=True):
        attributes = (c_size_t * 8)(is_needed)
        return allocate(self._self, c_size_t(64), c_size_t(mib << 20), attributes)

    def give_back(self, address):
        program._ZN3tsl12BFCAllocator13DeallocateRawEPv(self._self, c_void_p(address))
