// ONNX Runtime, whose arena exports nothing to hook. It grows only when it is full, and goes with
// its session, so its blocks are judged as they are.
#include "allocators/allocator.h"
#include "support/blind_spots.h"

static memory_role role_of(const block_request *request) {
    if (request->is_direct)
        blind_spot(STILL_JUDGED,
                   "ONNX Runtime keeps its tensors on the GPU in an arena that gpuleak cannot see "
                   "into. Each block that the arena took was seen and judged, but not the tensors "
                   "in it, so a leak shows only once it makes the arena grow.");
    return ROLE_BLOCK;
}

const allocator onnxruntime_allocator = {
    "ONNX Runtime", {"libonnxruntime_providers_cuda"}, role_of};
