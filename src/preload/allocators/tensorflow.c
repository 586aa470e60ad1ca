// TensorFlow.
#include <strings.h>

#include "allocators/allocator.h"
#include "base/environment.h"
#include "support/blind_spots.h"

static memory_role role_of(const block_request *request) {
    if (!request->is_direct)
        return ROLE_BLOCK;
    if (request->memory != MEMORY_DEVICE) // Staging buffers, which are pooled under every setting.
        return ROLE_RESERVE;
    const char *setting = environment_get("TF_GPU_ALLOCATOR");
    if (request->is_stream_ordered || (setting && strcasecmp(setting, "cuda_malloc_async") == 0))
        return ROLE_BLOCK;
    blind_spot(UNJUDGED,
               "TensorFlow keeps its arrays in an arena that gpuleak cannot see into. Set "
               "TF_GPU_ALLOCATOR=cuda_malloc_async to have each one watched.");
    return ROLE_RESERVE;
}

const allocator tensorflow_allocator = {
    "TensorFlow", {"libtensorflow", "_pywrap_tensorflow"}, role_of};
